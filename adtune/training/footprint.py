"""Whether settings can be trained on a grid, and roughly what that takes. Nothing here needs torch."""

import math
from dataclasses import dataclass
from itertools import pairwise

from adtune.errors import InputError
from adtune.models.layout import Shape, block_layouts, dense_sizes, feature_count, is_fused, sample_layout
from adtune.settings import Settings
from adtune.tasks import FOLDS

MAX_PARAMETERS = 2_000_000_000

# A backbone's size is unknown until timm builds it, so Xception's stands for all.
_BACKBONE_STAGE_PARAMETERS = 1_400_000
_BACKBONE_STAGES = 16
_BACKBONE_CHANNELS = 2048
_BACKBONE_STRIDE = 32


@dataclass(frozen=True)
class Footprint:
    parameters: int  # Trained ones, in one fold
    fold_bytes: int  # To train one fold: weights, gradients, optimiser state and a batch's activations
    epoch_flops: float  # For all folds, scoring included


@dataclass(frozen=True)
class _Body:
    parameters: int
    features: int
    multiplications: int  # In a forward pass of one sample
    activations: int  # Values held for one sample's backward pass


def check_settings(settings: Settings, shape: Shape, classes: int) -> None:
    """Raise an ``InputError`` if no trial could run with these settings on scans of ``shape``."""
    architecture = settings.architecture
    samples, sample_shape = sample_layout(settings, shape)
    if settings.filter.filter_size % 2 == 0:
        raise InputError(f"'filter_size' must be odd, but is {settings.filter.filter_size}.")
    if architecture.output == "sigmoid" and classes != 2:
        raise InputError("'output: sigmoid' needs a task with two classes. Use 'softmax'.")
    if samples == 0:
        raise InputError("No slice lies between 'slice_start' and 'slice_stop'. Widen the range.")
    if architecture.model != "transfer":
        _check_blocks(settings, sample_shape)
    if (parameters := estimate(settings, shape, classes, scans=1).parameters) > MAX_PARAMETERS:
        raise InputError(
            f"This network has {parameters:,} weights, and the limit is {MAX_PARAMETERS:,}. "
            "Use more depth, fewer maps, or 'pooling: average'."
        )


def _check_blocks(settings: Settings, shape: Shape) -> None:
    architecture = settings.architecture
    layouts = block_layouts(architecture, shape)
    # Normalisation needs two values in a channel, which a lone sample of one voxel does not give.
    alone = architecture.block_norm != "batch" or settings.optimisation.batch_size == 1
    for fitting, layout in enumerate(layouts):
        normalised = layout.shape if architecture.block == "stride1" else layout.shape_in
        if min(layout.shape) < 1 or (alone and math.prod(normalised) == 1):
            raise InputError(
                f"A depth of {len(layouts)} is impossible for {'x'.join(map(str, shape))} voxels: "
                f"nothing is left for block {fitting + 1}. Use a depth of at most {fitting}."
            )


def estimate(settings: Settings, shape: Shape, classes: int, scans: int) -> Footprint:
    """For a cross-validation over ``scans`` scans of ``shape``."""
    samples, sample_shape = sample_layout(settings, shape)
    body = (_backbone if settings.architecture.model == "transfer" else _cnn)(settings, sample_shape)
    sizes = dense_sizes(settings.architecture, body.features, classes)
    dense = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    parameters = body.parameters + dense
    copies = 4 + (settings.optimisation.weight_averaging > 0)
    # Each scan is trained on by all folds but one, at three times the cost of a forward pass.
    passes = scans * samples * (3 * (FOLDS - 1) + 1)
    return Footprint(
        parameters=parameters,
        fold_bytes=4 * (copies * parameters + settings.optimisation.batch_size * body.activations),
        epoch_flops=2.0 * (body.multiplications + dense) * passes,
    )


def _cnn(settings: Settings, shape: Shape) -> _Body:
    architecture, axes = settings.architecture, len(shape)
    layouts = block_layouts(architecture, shape)
    parameters = multiplications = activations = 0
    for layout in layouts:
        voxels = math.prod(layout.shape_in)
        weights = 3**axes * layout.channels_in * layout.channels
        if architecture.block == "residual":
            weights += 3**axes * layout.channels**2
        multiplications += weights * voxels
        if architecture.block == "blur_learned":
            weights += 2**axes * layout.channels**2
            multiplications += layout.channels**2 * voxels
        parameters += weights + 2 * layout.channels
        activations += layout.channels * voxels * (2 if is_fused(architecture) else 6)
    return _Body(parameters, feature_count(architecture, layouts[-1]), multiplications, activations)


def _backbone(settings: Settings, shape: Shape) -> _Body:
    architecture = settings.architecture
    positions = math.prod(math.ceil(size / _BACKBONE_STRIDE) for size in shape)
    stages = min(architecture.trained_stages, _BACKBONE_STAGES)
    parameters = stages * _BACKBONE_STAGE_PARAMETERS
    features = _BACKBONE_CHANNELS * (positions if architecture.pooling == "flatten" else 1)
    return _Body(parameters, features, parameters * positions, 20 * (stages + 1) * features)
