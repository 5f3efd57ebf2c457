"""``adtune status``: what a search has found so far."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adtune.evaluation.intervals import scores_of
from adtune.evaluation.results import Baseline, Best, Corrected, Scores, Subgroup, Summary
from adtune.evaluation.summary import peek_summary
from adtune.workspace.ledger import Ledger, open_ledger
from adtune.workspace.ledger_records import Params, TrialRecord
from adtune.workspace.root import PathLike, open_workspace
from adtune.workspace.sharing import report_file


@dataclass(frozen=True)
class UnfinishedTrial:
    number: int
    params: Params


@dataclass(frozen=True, kw_only=True)
class SearchStatus:
    """``best``, ``corrected`` and what follows them are empty until a trial is complete."""

    name: str
    task: str
    space: str
    metric: str
    synthetic: bool
    subjects: int
    running: bool
    asked: int | None  # None when only time limits the search
    trials: list[TrialRecord]
    unfinished: list[UnfinishedTrial]
    report: Path | None
    nested: Scores | None
    best: Best | None
    corrected: Corrected | None
    baselines: tuple[Baseline, ...]
    ties: tuple[int, ...]
    subgroups: tuple[Subgroup, ...]
    verdict: str | None

    @property
    def summary(self) -> Summary | None:
        if self.best is None or self.corrected is None or self.verdict is None:
            return None
        return Summary(
            synthetic=self.synthetic,
            subjects=self.subjects,
            best=self.best,
            corrected=self.corrected,
            baselines=self.baselines,
            ties=self.ties,
            subgroups=self.subgroups,
            verdict=self.verdict,
        )


def status(name: str | None = None, *, workspace: PathLike | None = None) -> SearchStatus:
    """The trials and scores of a search, which may be running. Without ``name``, the latest one."""
    home = open_workspace(workspace)
    ledger = open_ledger(home, name)
    return status_of(ledger, peek_summary(home, ledger), running=ledger.is_running())


def status_of(ledger: Ledger, summary: Summary | None, *, running: bool) -> SearchStatus:
    search, nested = ledger.search, ledger.nested_predictions()
    return SearchStatus(
        name=search.name,
        task=search.task,
        space=search.space,
        metric=search.metric,
        synthetic=search.synthetic,
        subjects=len(search.subjects),
        running=running,
        asked=search.trials,
        trials=ledger.trials(),
        unfinished=[UnfinishedTrial(*each) for each in ledger.unfinished().items()],
        report=report_file(ledger) if report_file(ledger).exists() else None,
        nested=None if nested is None else scores_of(np.array(search.labels), nested),
        best=summary.best if summary else None,
        corrected=summary.corrected if summary else None,
        baselines=summary.baselines if summary else (),
        ties=summary.ties if summary else (),
        subgroups=summary.subgroups if summary else (),
        verdict=summary.verdict if summary else None,
    )
