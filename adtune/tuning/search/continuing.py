"""Starting a search's ledger, or going on with the one that has its name."""

import logging
import platform
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from adtune.cohorts.records import TaskCohort
from adtune.cohorts.splits.assignment import assign_folds
from adtune.errors import InputError
from adtune.models.layout import Shape
from adtune.tasks import DEFAULT_FOLDS, Task
from adtune.tuning.search.controller import DEFAULT_TRIALS
from adtune.tuning.space.dimensions import Space
from adtune.tuning.space.files import is_shipped, load_space, with_overrides
from adtune.tuning.space.syntax import parse_dimensions, written
from adtune.tuning.space.validation import with_possible_depths
from adtune.workspace.cohorts.store import StoredCohort
from adtune.workspace.root import PathLike
from adtune.workspace.searches.ledger import Ledger, claiming, write_ledger
from adtune.workspace.searches.records import SearchRecord

_PACKAGES = ("adtune", "torch", "numba", "numpy", "scipy", "ray", "optuna", "mlflow")

log = logging.getLogger(__name__)


def new_record(
    name: str,
    cohort: StoredCohort,
    task: Task,
    space: Space,
    *,
    metric: str,
    seed: int,
    prune: bool,
    sampler: object = None,
) -> SearchRecord:
    subjects = cohort.task(task, "cv")
    for label, diagnosis in enumerate(task.classes):
        if label not in subjects.labels:
            raise InputError(
                f"The cohort has no {diagnosis} subject for cross-validation. Choose a --task without them."
            )
    return SearchRecord(
        name=name,
        id=uuid.uuid4().hex,
        task=task,
        space=space.name,
        metric=metric,
        seed=seed,
        cohort=cohort.fingerprint,
        synthetic=cohort.synthetic,
        subjects=list(subjects.subjects),
        labels=subjects.labels.tolist(),
        folds=folds_of(subjects, seed),
        trials=space.trials or DEFAULT_TRIALS,
        started=time.time(),
        prune=prune and space.prune,
        first_trials=list(space.first_trials),
        sampler=None if sampler is None else type(sampler).__name__,
        definition=written(space.dimensions),
        versions={"python": platform.python_version()} | {package: version(package) for package in _PACKAGES},
    )


def folds_of(subjects: TaskCohort, seed: int, count: int = DEFAULT_FOLDS) -> list[int]:
    return assign_folds(
        subjects.labels, subjects.ages, subjects.sexes, subjects.sites, seed=seed, count=count
    ).tolist()


def space_to_search(
    folder: Path, space: PathLike, task: Task, overrides: Mapping[str, object], shape: Shape
) -> Space:
    """A shipped space is fitted to the grid. A search that began with it goes on with what it stored."""
    asked = load_space(space, task.name, overrides)
    if not is_shipped(space):
        return asked
    if "depth" not in overrides:
        asked = with_possible_depths(asked, shape, len(task.classes))
    search = Ledger(folder).search if (folder / "search.json").exists() else None
    if search is None or (search.space, search.task) != (space, task):
        return asked
    if not (changes := _changes(search.definition, written(asked.dimensions))):
        return replace(asked, first_trials=tuple(search.first_trials) or asked.first_trials)
    stored = replace(
        asked, dimensions=parse_dimensions(search.definition), first_trials=tuple(search.first_trials)
    )
    stored = with_overrides(stored, overrides)
    if written(stored.dimensions) == search.definition:  # Otherwise --set changes it, which is refused.
        log.info(
            f"'{search.name}' keeps the settings that it began with. To change them, give another --name."
        )
        for line in changes:
            log.info(f"  {line}")
    return stored


@contextmanager
def continuing(
    folder: Path, wanted: SearchRecord, *, trials: int | None, timed: bool = False
) -> Iterator[Ledger]:
    """Hold the ledger in ``folder``. Without ``trials``, only time limits a ``timed`` search, and
    any other keeps the budget that it had. No budget is below the trials that have ended.
    """
    with claiming(folder):
        is_new = not (folder / "search.json").exists()
        search = wanted if is_new else Ledger(folder).search
        if differences := _differences(search, wanted):
            raise InputError(
                f"The search '{wanted.name}' exists with other settings:\n"
                + "".join(f"  {line}\n" for line in differences)
                + "Repeat its settings to continue it, or give another --name."
            )
        if trials is None and not timed:
            trials = search.trials or wanted.trials
        if trials is not None and not is_new:
            trials = max(trials, len(Ledger(folder).trials()))
        ledger = write_ledger(folder, replace(search, trials=trials, last_run=time.time()))
        ledger.tidy()
        try:
            yield ledger
        except InputError:
            if is_new and not ledger.holds_work():  # A search that was refused does not use up its name.
                shutil.rmtree(folder, ignore_errors=True)
            raise


def _differences(stored: SearchRecord, wanted: SearchRecord) -> list[str]:
    lines = _changes(_settings_of(stored), _settings_of(wanted))
    if stored.definition != wanted.definition and stored.space != wanted.space:
        lines.insert(0, f"space: was {stored.space}, now {wanted.space}")
    if stored.cohort != wanted.cohort:
        lines.insert(0, "cohort: another one has been imported since")
    return lines


def _settings_of(search: SearchRecord) -> dict[str, object]:
    fixed = {"task": search.task.name, "metric": search.metric, "seed": search.seed, "pruning": search.prune}
    return fixed | {"sampler": search.sampler or "the default"} | search.definition


def _changes(before: dict[str, object], now: dict[str, object]) -> list[str]:
    return [
        f"{key}: was {before.get(key, 'not set')}, now {now.get(key, 'not set')}"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
