"""Everything that a report shows, gathered from the workspace. All of it is out of fold."""

from dataclasses import dataclass

import numpy as np

from adtune.cohorts.records import CV, TEST, TaskCohort
from adtune.evaluation.results import Scores, Summary
from adtune.evaluation.summary import nested_scores, summarise
from adtune.inference.model import calibration_input
from adtune.inference.relevance import RelevanceMaps, mean_relevance
from adtune.workspace.cohorts.store import StoredCohort, load_cohort
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import SearchRecord, TrialRecord

METRIC_TITLES = {"auc": "AUC", "balanced_accuracy": "balanced accuracy", "accuracy": "accuracy"}


@dataclass(frozen=True)
class Winner:
    """The arrays are (S, classes), in the order of the search's subjects."""

    summary: Summary
    probabilities: np.ndarray
    calibration_input: np.ndarray
    relevance: RelevanceMaps


@dataclass(frozen=True)
class ReportContent:
    """``winner`` is None while no trial is complete. ``sealed`` counts the task's test subjects."""

    search: SearchRecord
    trials: list[TrialRecord]
    cohort: StoredCohort
    people: TaskCohort
    sealed: int
    winner: Winner | None
    nested: Scores | None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.search.task.classes

    @property
    def metric_title(self) -> str:
        return METRIC_TITLES[self.search.metric]

    def count(self, state: str) -> int:
        return sum(trial.state == state for trial in self.trials)


def load_content(workspace: Workspace, ledger: Ledger) -> ReportContent:
    search = ledger.search
    cohort = load_cohort(workspace, search.cohort)
    winner = None
    if summary := summarise(workspace, ledger):
        probabilities = ledger.predictions(summary.best.number)[-1]
        calibrated_on = calibration_input(ledger, summary.best.number)
        winner = Winner(summary, probabilities, calibrated_on, mean_relevance(workspace, ledger))
    sealed = len(cohort.task(search.task, TEST).subjects)
    nested = nested_scores(ledger)
    return ReportContent(
        search, ledger.trials(), cohort, cohort.task(search.task, CV), sealed, winner, nested
    )
