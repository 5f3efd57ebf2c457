"""A rough idea of a search's time and memory, from operation counts alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from adtune.preprocessing.filters import filter_name
from adtune.settings import Settings
from adtune.tasks import Task
from adtune.training.footprint import estimate
from adtune.tuning.resources import GB, host_bytes
from adtune.tuning.search.pruning import expected_work
from adtune.workspace.cohorts.store import StoredCohort

_DRIVER_AND_RAY_BYTES = 1.2 * GB


@dataclass(frozen=True)
class Forecast:
    core_seconds: float
    trial_bytes: float  # On average
    largest_trial_bytes: int
    shared_bytes: float  # The driver, Ray and the filtered cohorts

    def on(self, cpus: int, at_once: int) -> str:
        memory = (self.shared_bytes + self.largest_trial_bytes + (at_once - 1) * self.trial_bytes) / GB
        cores = f"{cpus} CPU core{'s' * (cpus > 1)}"
        seconds = self.core_seconds / cpus
        time = f"roughly {duration(seconds)}" if seconds > 60 else "under a minute"
        return f"{time} of training on {cores}, in about {memory:.1f} GB"


def forecast(
    points: Sequence[Settings],
    cohort: StoredCohort,
    task: Task,
    folds: int,
    *,
    trials: int = 1,
    prune: bool = False,
    engine: str = "auto",
) -> Forecast:
    shape, classes, scans = cohort.shape, len(task.classes), len(cohort.task(task, "cv").scans)
    footprints = [estimate(point, shape, classes, scans, folds, engine) for point in points]
    sizes = [host_bytes(footprint) for footprint in footprints]
    cohorts = min(2, trials, len({filter_name(point.filter) for point in points}))
    return Forecast(
        core_seconds=expected_work(1, trials, prune=prune) * fmean(each.core_seconds for each in footprints),
        trial_bytes=fmean(sizes),
        largest_trial_bytes=max(sizes),
        shared_bytes=_DRIVER_AND_RAY_BYTES + cohorts * 4 * scans * math.prod(shape),
    )


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
