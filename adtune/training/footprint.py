"""Whether settings can be trained on a grid, and roughly what that takes. Nothing here needs torch."""

from dataclasses import dataclass
from itertools import pairwise

from adtune.errors import InputError
from adtune.models.layout import Shape, dense_sizes
from adtune.settings import Settings
from adtune.training.families import FAMILIES

MAX_PARAMETERS = 2_000_000_000
_SECONDS_PER_UPDATED_WEIGHT = 2e-9


@dataclass(frozen=True)
class Footprint:
    parameters: int  # Trained ones, in one fold
    fold_bytes: int  # To train one fold: weights, gradients, optimiser state and a batch's activations
    epoch_flops: float  # For all folds, scoring included
    core_seconds: float  # For the whole trial, on a CPU
    folds: int

    @property
    def together_bytes(self) -> int:
        return self.folds * self.fold_bytes

    @property
    def sequential_bytes(self) -> int:
        """One fold in training, and the finished ones' weights."""
        return self.fold_bytes + 4 * self.parameters * (self.folds - 1)


def check_settings(settings: Settings, shape: Shape, classes: int) -> None:
    """Raise an ``InputError`` if no trial could run with these settings on scans of ``shape``."""
    family = FAMILIES[settings.architecture.model](settings, shape)
    if settings.filter.filter_size % 2 == 0:
        raise InputError(f"'filter_size' must be odd, but is {settings.filter.filter_size}.")
    if settings.architecture.output == "sigmoid" and classes != 2:
        raise InputError("'output: sigmoid' needs a task with two classes. Use 'softmax'.")
    if family.layout.count == 0:
        raise InputError("No slice lies between 'slice_start' and 'slice_stop'. Widen the range.")
    family.check()
    if (parameters := estimate(settings, shape, classes, scans=1, folds=1).parameters) > MAX_PARAMETERS:
        raise InputError(
            f"This network has {parameters:,} weights, and the limit is {MAX_PARAMETERS:,}. "
            "Use more depth, fewer maps, or 'pooling: average'."
        )


def estimate(
    settings: Settings, shape: Shape, classes: int, scans: int, folds: int, engine: str = "auto"
) -> Footprint:
    """For a cross-validation over ``scans`` scans of ``shape``."""
    family, spec = FAMILIES[settings.architecture.model](settings, shape), settings.optimisation
    body, samples = family.cost(), scans * family.layout.count
    sizes = dense_sizes(settings.architecture, body.features, classes)
    dense = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    parameters = body.parameters + dense
    copies = 4 + (spec.weight_averaging > 0)
    # Each sample is trained on by all folds but one, at three times the cost of a forward pass.
    flops = 2.0 * (body.multiplications + dense) * (samples * (3 * (folds - 1) + 1))
    updating = (folds - 1) * samples / spec.batch_size * parameters * _SECONDS_PER_UPDATED_WEIGHT
    return Footprint(
        parameters=parameters,
        fold_bytes=4 * (copies * parameters + spec.batch_size * body.activations),
        epoch_flops=flops,
        core_seconds=spec.epochs * (flops / family.flops_per_second(engine) + updating),
        folds=folds,
    )
