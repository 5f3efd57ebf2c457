"""The widths and shapes that a description implies. Nothing here needs torch."""

import math
from typing import NamedTuple

from adtune.keys import widths_of
from adtune.settings import Architecture, Input, Settings

Shape = tuple[int, ...]

_AXES = {"sagittal": 0, "coronal": 1, "axial": 2}


class BlockLayout(NamedTuple):
    channels_in: int
    channels: int
    shape_in: Shape
    shape: Shape


def is_fused(architecture: Architecture) -> bool:
    """Whether the blocks run on the fused kernels."""
    return architecture.model == "cnn3d" and architecture.block == "standard"


def slicing(spec: Input, shape: Shape) -> tuple[int, range]:
    """The axis that slices are taken along, and their positions on it."""
    axis = _AXES[spec.slice_axis]
    start, stop = round(spec.slice_start * shape[axis]), round(spec.slice_stop * shape[axis])
    return axis, range(start, stop, spec.slice_step)


def sample_layout(settings: Settings, shape: Shape) -> tuple[int, Shape]:
    """How many samples a scan gives, and their shape: itself, or its slices."""
    if settings.architecture.model == "cnn3d":
        return 1, tuple(shape)
    axis, positions = slicing(settings.input, shape)
    return len(positions), (*shape[:axis], *shape[axis + 1 :])


def block_layouts(architecture: Architecture, shape: Shape) -> list[BlockLayout]:
    """A CNN's blocks for samples of ``shape``. A size of 0 or less means that they do not fit."""
    widths = widths_of(architecture.widths) or [
        round(architecture.feature_maps * architecture.growth**level) for level in range(architecture.depth)
    ]
    layouts, channels_in = [], 1
    for channels in widths:
        reduced = tuple(_reduce(size, architecture) for size in shape)
        layouts.append(BlockLayout(channels_in, channels, shape, reduced))
        channels_in, shape = channels, reduced
    return layouts


def feature_count(architecture: Architecture, last: BlockLayout) -> int:
    """The length of the vector that a CNN's dense layers receive."""
    return last.channels * (math.prod(last.shape) if architecture.pooling == "flatten" else 1)


def dense_sizes(architecture: Architecture, features: int, classes: int) -> tuple[int, ...]:
    return features, *widths_of(architecture.dense), 1 if architecture.output == "sigmoid" else classes


def _reduce(size: int, architecture: Architecture) -> int:
    if architecture.block == "stride1":
        return size - 1
    rounds_up = architecture.model == "cnn2d" or architecture.block.startswith("blur")
    return (size + rounds_up) // 2


def norm_groups(block_norm: str, channels: int) -> int:
    """Instance norm has a group per channel; group norm has the most groups, up to 4, of 2 or more."""
    if block_norm == "instance":
        return channels
    return max((groups for groups in (2, 3, 4) if channels % groups == 0 and groups < channels), default=1)
