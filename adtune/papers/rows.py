"""Each of the papers' result rows as a search of one trial."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from adtune.errors import InputError
from adtune.papers.published import PublishedRow
from adtune.settings import Settings
from adtune.tasks import DEFAULT_FOLDS, Task, builtin_task
from adtune.tuning.forecast import Forecast, forecast
from adtune.tuning.space.files import load_space
from adtune.tuning.space.validation import checked_points
from adtune.workspace.cohorts.store import StoredCohort


@dataclass(frozen=True)
class RowSearch:
    """``changes`` are those of the user's that this row has a setting for."""

    row: PublishedRow
    task: Task
    name: str
    changes: dict[str, object]
    settings: Settings


def plan_row(row: PublishedRow, changes: Mapping[str, object], cohort: StoredCohort, seed: int) -> RowSearch:
    if fixed := sorted(row.choices.keys() & changes.keys()):
        raise InputError(f"Each row of '{row.paper}' has its own '{fixed[0]}', so --set cannot change it.")
    space = load_space(row.space, row.task, {**changes, **row.choices})
    if space.grid(1) is None:
        raise InputError("A row is one trial, so --set takes single values here. For choices, use 'search'.")
    task = builtin_task(row.task)
    [params] = checked_points(space, cohort.shape, len(task.classes))
    # The name follows from what decides the result, so a row is trained again only when that changes.
    name = f"{row.paper}-{row.task}-{row.variant}-{short_digest(cohort.fingerprint, seed, params)}"
    own_changes = {key: value for key, value in changes.items() if key in params}
    return RowSearch(row, task, name, own_changes, Settings.from_params(params))


def check_subjects(searches: Sequence[RowSearch], cohort: StoredCohort) -> None:
    for task in dict.fromkeys(each.task for each in searches):
        classes = task.classes
        counts = np.bincount(cohort.task(task, "cv").labels, minlength=len(classes))
        if counts.min() < DEFAULT_FOLDS:
            raise InputError(
                f"{task.name} cannot be run: it needs {DEFAULT_FOLDS} {classes[counts.argmin()]} subjects "
                f"outside the test set, and there are {counts.min()}. "
                "Import more subjects, or choose another --task."
            )


def forecast_rows(searches: Sequence[RowSearch], cohort: StoredCohort) -> Forecast:
    """The rows are trained one after another."""
    costs = [forecast([each.settings], cohort, each.task, DEFAULT_FOLDS) for each in searches]
    return Forecast(
        core_seconds=sum(cost.core_seconds for cost in costs),
        trial_bytes=max(cost.trial_bytes for cost in costs),
        largest_trial_bytes=max(cost.largest_trial_bytes for cost in costs),
        shared_bytes=max(cost.shared_bytes for cost in costs),
    )


def short_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:6]
