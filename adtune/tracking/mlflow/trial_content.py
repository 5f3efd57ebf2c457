"""What a trial's run holds."""

import math
from collections.abc import Mapping
from dataclasses import replace

from adtune.tracking.mlflow.runs import Points, RunContent, Status
from adtune.workspace.searches.records import Params, SearchRecord, TrialRecord
from adtune.workspace.searches.redaction import redacted, shown_params

PARENT_TAG = "mlflow.parentRunId"
# MLflow has no status for pruned, so the tag adtune.state tells it from interrupted.
_STATUS: dict[str, Status] = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "KILLED",
    "interrupted": "KILLED",
    "failed": "FAILED",
}

LiveCurve = dict[int, tuple[float, float | None]]  # loss and score by epoch
LiveCurves = dict[int, LiveCurve]  # of the trials that are not in the ledger yet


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


def trial_run(
    search: SearchRecord, parent: str, number: int, params: Params, state: str, curve: LiveCurve
) -> RunContent:
    points: Points = {}
    for epoch, (loss, score) in curve.items():
        points |= points_at(epoch, {"loss": loss, search.metric: score})
    tags = {PARENT_TAG: parent, "adtune.trial": str(number), "adtune.state": state}
    return RunContent(
        key=f"trial {number}",
        name=run_name(search, f"trial {number}"),
        status=_STATUS[state],
        params=as_text(params),
        tags=search_tags(search) | tags,
        points=points,
    )


def ended_trial_run(search: SearchRecord, parent: str, trial: TrialRecord) -> RunContent:
    curve = dict(enumerate(zip(trial.losses, trial.scores, strict=True), start=1))
    run = trial_run(search, parent, trial.number, trial.params, trial.state, curve)
    folds = {f"fold_{fold}_{search.metric}": score for fold, score in enumerate(trial.fold_scores, start=1)}
    run.points.update(points_at(trial.epochs, folds))
    if trial.reason:
        run.tags["adtune.reason"] = redacted(trial.reason, search.subjects)
    return replace(run, exact=True, started=trial.started, seconds=trial.seconds)
