"""A rough idea of a search's time and memory, from operation counts alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from adtune.models.layout import Shape, is_fused, sample_layout
from adtune.preprocessing.filters import filter_name
from adtune.settings import Settings
from adtune.tasks import DEFAULT_FOLDS
from adtune.training.footprint import estimate
from adtune.tuning.resources import GB, host_bytes
from adtune.tuning.search.pruning import expected_work

# What one recent core sustains.
_FUSED_FLOPS = 180e9
_PLAIN_3D_FLOPS = 30e9
_PLAIN_2D_FLOPS = 60e9
_SECONDS_PER_UPDATED_WEIGHT = 2e-9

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
    shape: Shape,
    classes: int,
    scans: int,
    *,
    trials: int,
    prune: bool,
    engine: str,
) -> Forecast:
    def seconds(settings: Settings) -> float:
        footprint = estimate(settings, shape, classes, scans)
        speed = _PLAIN_3D_FLOPS if settings.architecture.model == "cnn3d" else _PLAIN_2D_FLOPS
        if is_fused(settings.architecture) and engine != "torch":
            speed = _FUSED_FLOPS
        steps = (
            (DEFAULT_FOLDS - 1) * scans * sample_layout(settings, shape)[0] / settings.optimisation.batch_size
        )
        updates = steps * footprint.parameters * _SECONDS_PER_UPDATED_WEIGHT
        return settings.optimisation.epochs * (footprint.epoch_flops / speed + updates)

    sizes = [host_bytes(estimate(point, shape, classes, scans)) for point in points]
    cohorts = min(2, trials, len({filter_name(point.filter) for point in points}))
    return Forecast(
        core_seconds=expected_work(1, trials, prune=prune) * fmean(map(seconds, points)),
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
