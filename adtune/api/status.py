"""``adtune status``: what a search has found so far."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adtune.evaluation.results import Baseline, Best, Corrected, FinalTest, Scores, Subgroup, Summary
from adtune.evaluation.stored_tests import external_tests, final_tests, with_todays_openings
from adtune.evaluation.summary import nested_scores, summarise
from adtune.inference.model_name import ModelName
from adtune.workspace.root import PathLike, Workspace, open_workspace
from adtune.workspace.searches.ledger import Ledger, open_ledger
from adtune.workspace.searches.records import Params, TrialRecord
from adtune.workspace.searches.redaction import report_file

_FROM_SUMMARY = (
    "best",
    "corrected",
    "baselines",
    "ties",
    "subgroups",
    "other_searches",
    "relabelled",
    "verdict",
)


@dataclass(frozen=True)
class UnfinishedTrial:
    number: int
    params: Params


@dataclass(frozen=True, kw_only=True)
class SearchStatus:
    """``best``, ``corrected`` and what follows them are empty until a trial is complete.

    ``model`` is the winner, which the corrected score is for. ``test`` is the latest final test, and
    ``in_use`` the model that ``predict`` takes. Both are of an earlier winner if the search has gone on.
    """

    name: str
    task: str
    classes: tuple[str, ...]
    space: str
    definition: dict[str, Any]  # The space's keys and values
    metric: str
    synthetic: bool
    subjects: int
    running: bool
    asked: int | None  # None when only time limits the search
    trials: list[TrialRecord]
    unfinished: list[UnfinishedTrial]
    report: Path | None
    report_outdated: bool
    nested: Scores | None
    best: Best | None = None
    corrected: Corrected | None = None
    baselines: tuple[Baseline, ...] = ()
    ties: tuple[int, ...] = ()
    subgroups: tuple[Subgroup, ...] = ()
    other_searches: int = 0
    relabelled: int = 0
    verdict: str | None = None
    model: ModelName | None
    in_use: ModelName | None
    test: FinalTest | None
    external: tuple[FinalTest, ...]

    @property
    def study(self) -> Any:
        """The ended trials as an ``optuna.Study``, for Optuna's plots and tables."""
        from adtune.tuning.search.optuna_study import study_of

        return study_of(self.name, self.definition, self.trials)


def status(name: str | None = None, *, workspace: PathLike | None = None) -> SearchStatus:
    """The trials and scores of a search, which may still be running.

    Args:
        name: The search's name. By default, the one that ran last.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        The trials, the winner's corrected score, the baselines and the latest final test.

    Example:
        >>> found = adtune.status("mci_nc")
        >>> found.study.trials_dataframe()
    """
    home = open_workspace(workspace)
    ledger = open_ledger(home, name)
    return status_of(home, ledger, summarise(home, ledger, read_only=True), running=ledger.is_running())


def status_of(
    workspace: Workspace, ledger: Ledger, summary: Summary | None, *, running: bool
) -> SearchStatus:
    search, tests, tested = ledger.search, final_tests(ledger), ledger.last_tested()
    model, report = None, report_file(ledger) if report_file(ledger).exists() else None
    if summary:
        model = ModelName.of(summary.best.number, tested=summary.best.number in ledger.tested_trials())
    return SearchStatus(
        name=search.name,
        task=search.task.name,
        classes=search.task.classes,
        space=search.space,
        definition=search.definition,
        metric=search.metric,
        synthetic=search.synthetic,
        subjects=len(search.subjects),
        running=running,
        asked=search.trials,
        trials=ledger.trials(),
        unfinished=[UnfinishedTrial(*each) for each in ledger.unfinished().items()],
        report=report,
        report_outdated=bool(report and summary and summary.verdict.encode() not in report.read_bytes()),
        nested=nested_scores(ledger),
        **{name: getattr(summary, name) for name in _FROM_SUMMARY if summary},
        model=model,
        in_use=model if tested is None else ModelName.of(tested, tested=True),
        test=with_todays_openings(workspace, ledger, tests[-1]).without_subjects() if tests else None,
        external=tuple(test.without_subjects() for test in external_tests(ledger).values()),
    )
