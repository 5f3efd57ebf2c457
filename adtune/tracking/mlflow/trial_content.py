"""What a trial's run holds."""

import math
from collections import defaultdict
from collections.abc import Mapping

from adtune.tracking.mlflow.runs import Content, Points, Status
from adtune.workspace.searches.records import Params, SearchRecord, TrialRecord
from adtune.workspace.searches.sharing import redacted, shown_params

# MLflow has no status for pruned, so the tag adtune.state tells it from interrupted.
_STATUS: dict[str, Status] = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "KILLED",
    "interrupted": "KILLED",
    "failed": "FAILED",
}

LiveCurve = dict[int, tuple[float, float | None]]  # loss and score by epoch


class LiveCurves:
    """The epochs of trials that are not in the ledger yet."""

    def __init__(self) -> None:
        self.by_trial: defaultdict[int, LiveCurve] = defaultdict(dict)

    def add(self, trial: int, epoch: int, loss: float, score: float | None) -> None:
        self.by_trial[trial][epoch] = (loss, score)


def run_name(search: SearchRecord, part: str = "") -> str:
    return " ".join(word for word in (search.name, part, "(synthetic)" if search.synthetic else "") if word)


def search_tags(search: SearchRecord) -> dict[str, str]:
    return {
        "adtune.search": search.name,
        "adtune.task": search.task.name,
        "adtune.data": "synthetic" if search.synthetic else "real",
    }


def as_text(params: Params) -> dict[str, str]:
    return {key: str(value) for key, value in shown_params(params).items()}


def points_at(step: int, values: Mapping[str, object]) -> Points:
    """Only the numbers among ``values``: an undefined metric is left out, never shown as 0."""
    return {
        (name, step): float(value)
        for name, value in values.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


def unfinished_trial(
    search: SearchRecord, parent: str, number: int, params: Params, state: str, curve: LiveCurve
) -> Content:
    return Content(
        key=f"trial {number}",
        name=run_name(search, f"trial {number}"),
        status=_STATUS[state],
        params=as_text(params),
        tags=_trial_tags(search, parent, number, state),
        points=_curve_points(search, curve),
    )


def ended_trial(search: SearchRecord, parent: str, trial: TrialRecord) -> Content:
    curve = dict(enumerate(zip(trial.losses, trial.scores, strict=True), start=1))
    folds = {f"fold_{fold}_{search.metric}": score for fold, score in enumerate(trial.fold_scores, start=1)}
    tags = _trial_tags(search, parent, trial.number, trial.state)
    if trial.reason:
        tags["adtune.reason"] = redacted(trial.reason, search.subjects)
    return Content(
        key=f"trial {trial.number}",
        name=run_name(search, f"trial {trial.number}"),
        status=_STATUS[trial.state],
        params=as_text(trial.params),
        tags=tags,
        points=_curve_points(search, curve) | points_at(trial.epochs, folds),
        exact=True,
        started=trial.started,
        seconds=trial.seconds,
    )


def _trial_tags(search: SearchRecord, parent: str, number: int, state: str) -> dict[str, str]:
    return search_tags(search) | {
        "mlflow.parentRunId": parent,
        "adtune.trial": str(number),
        "adtune.state": state,
    }


def _curve_points(search: SearchRecord, curve: LiveCurve) -> Points:
    points: Points = {}
    for epoch, (loss, score) in curve.items():
        points |= points_at(epoch, {"loss": loss, search.metric: score})
    return points
