"""Scoring a search's model on the sealed test set. That opens it once for each model."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from adtune.cohorts.records import CV, TEST
from adtune.errors import InputError
from adtune.evaluation.held_out import build_evaluation, score_scan
from adtune.evaluation.stored_tests import Evaluation, final_tests, save_test, with_todays_openings
from adtune.inference.model import chosen_trial, load_model
from adtune.workspace.cohorts.earlier_imports import check_people
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.openings import Opening
from adtune.workspace.root import Workspace
from adtune.workspace.searches.changed_labels import relabelled_subjects, relabelled_warning
from adtune.workspace.searches.ledger import Ledger, evaluating


def run_final_tests(
    workspace: Workspace,
    ledgers: Sequence[Ledger],
    *,
    trial: int | None = None,
    command: str = "evaluate",
    deliver: Callable[[Evaluation], None] = lambda _: None,
) -> list[Evaluation]:
    """Each search's winner, or its ``trial``. Those that were not tested before share one opening.

    ``deliver`` writes a result out. If anything fails before it has, no opening is spent and nothing is kept.
    """
    for ledger in ledgers:
        if subjects := relabelled_subjects(workspace, ledger.search):
            raise InputError(f"{relabelled_warning(len(subjects))} The test set was not opened.")
    opening = Opening(workspace, command, [ledger.search.name for ledger in ledgers])
    with ExitStack() as locks:
        for ledger in ledgers:
            if not ((kept := _kept(ledger, trial)) and kept.predictions):
                locks.enter_context(evaluating(ledger))
        tests = [_kept_or_new(workspace, ledger, trial) for ledger in ledgers]
        files = [ledger.final_test_file(test.trial) for ledger, test in zip(ledgers, tests, strict=True)]
        with opening.rollback_on_error(*files):
            opening.record_subjects(
                [each.subject for test in tests if not test.repeated for each in test.predictions]
            )
            tests = [with_todays_openings(workspace, *pair) for pair in zip(ledgers, tests, strict=True)]
            for test, file in zip(tests, files, strict=True):
                if not test.repeated:
                    save_test(test, file)
            for test in tests:
                deliver(test)
    return tests


def load_final_test(ledger: Ledger) -> Evaluation | None:
    """The latest result, which is of an earlier winner if the search has gone on since. Opens nothing."""
    return next(reversed(final_tests(ledger)), None)


def _kept(ledger: Ledger, trial: int | None) -> Evaluation | None:
    number = chosen_trial(ledger, None) if trial is None else trial
    return next((test for test in final_tests(ledger) if test.trial == number), None)


def _kept_or_new(workspace: Workspace, ledger: Ledger, trial: int | None) -> Evaluation:
    if (kept := _kept(ledger, trial)) is None:
        return _test(workspace, ledger, chosen_trial(ledger, trial))
    # adtune 0.2.0 showed the predictions, and did not keep them.
    if not kept.predictions and ledger.weights_file(kept.trial).exists():
        kept = replace(kept, predictions=_test(workspace, ledger, kept.trial).predictions)
        save_test(kept, ledger.final_test_file(kept.trial), when=0)
    return replace(kept, repeated=True)


def _test(workspace: Workspace, ledger: Ledger, number: int) -> Evaluation:
    cohort = load_cohort(workspace, ledger.search.cohort)
    people = cohort.task(ledger.search.task, TEST)
    if not people.subjects:
        raise InputError(
            f"The cohort has no test subject for {ledger.search.task.name}. "
            "Score the model on another cohort with 'adtune evaluate --on TABLE'."
        )
    check_people(cohort, [*cohort.task(ledger.search.task, CV).scans, *people.scans])
    model = load_model(workspace, ledger, number)
    scored = [score_scan(model, cohort.read(scan)) for scan in people.scans]
    return build_evaluation(
        workspace, ledger, model, people, scored, external=False, synthetic=cohort.synthetic
    )
