"""Opening the sealed test set for a search's winner."""

from collections.abc import Sequence

from adtune.cohorts.records import TEST
from adtune.errors import InputError
from adtune.evaluation.held_out import Evaluation, finished_model, judge, keep_test, read_test, score_scan
from adtune.evaluation.results import FinalTest
from adtune.workspace.cohort_store import load_cohort
from adtune.workspace.ledger import Ledger
from adtune.workspace.openings import Opening
from adtune.workspace.root import Workspace

_FILE = "final_test.json"


def run_final_tests(
    workspace: Workspace, ledgers: Sequence[Ledger], *, command: str = "evaluate"
) -> list[Evaluation]:
    """Open the test set once for all these searches, and keep each result beside its ledger."""
    models = [finished_model(workspace, ledger) for ledger in ledgers]
    cohorts = [load_cohort(workspace, ledger.search.cohort) for ledger in ledgers]
    tested = [cohort.task(ledger.search.task, TEST) for cohort, ledger in zip(cohorts, ledgers, strict=True)]
    for ledger, people in zip(ledgers, tested, strict=True):
        if not people.subjects:
            raise InputError(
                f"The cohort has no test subject for {ledger.search.task}. "
                "Score the model on another cohort with 'adtune evaluate --on TABLE'."
            )
    opening = Opening(workspace, command, [ledger.search.name for ledger in ledgers])
    evaluations = []
    for ledger, cohort, people in zip(ledgers, cohorts, tested, strict=True):
        model = models.pop(0)  # So that only one model's weights are held at a time.
        scored = [score_scan(model, cohort.read(scan)) for scan in people.scans]
        opening.reach_subjects(people.subjects)
        evaluation = judge(
            workspace, ledger, model, people, scored, external=False, synthetic=cohort.synthetic
        )
        keep_test(evaluation, ledger.folder / _FILE)
        evaluations.append(evaluation)
    return evaluations


def load_final_test(ledger: Ledger) -> FinalTest | None:
    """The latest result, which is of an earlier winner if the search has gone on since. Opens nothing."""
    file = ledger.folder / _FILE
    return read_test(file) if file.exists() else None
