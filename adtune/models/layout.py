"""The widths and shapes that a description implies. Nothing here needs torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from adtune.keys import widths_of

if TYPE_CHECKING:
    from torch import Tensor

    from adtune.settings import Architecture, Input

Shape = tuple[int, ...]

_AXES = {"sagittal": 0, "coronal": 1, "axial": 2}


class BlockLayout(NamedTuple):
    channels_in: int
    channels: int
    shape_in: Shape
    shape: Shape


class SampleLayout:
    """A scan gives ``count`` samples of ``shape``: itself, or the slices that ``slicing`` selects."""

    def __init__(self, scan_shape: Shape, slicing: Input | None) -> None:
        self.scan_shape, self.shape, self.count, self.axis = scan_shape, scan_shape, 1, None
        if slicing is not None:
            self.axis = axis = _AXES[slicing.slice_axis]
            start, stop = (round(end * scan_shape[axis]) for end in (slicing.slice_start, slicing.slice_stop))
            self._span = start, stop, slicing.slice_step
            self.shape, self.count = (*scan_shape[:axis], *scan_shape[axis + 1 :]), len(range(*self._span))

    def samples(self, scans: Tensor) -> Tensor:
        """A view of (N, X, Y, Z) as (N, count, *shape)."""
        return scans[:, None] if self.axis is None else scans.movedim(self.axis + 1, 1)[:, slice(*self._span)]


def block_layouts(architecture: Architecture, shape: Shape) -> list[BlockLayout]:
    """A CNN's blocks for samples of ``shape``. A size of 0 or less means that they do not fit."""
    widths = widths_of(architecture.widths) or [
        round(architecture.feature_maps * architecture.growth**level) for level in range(architecture.depth)
    ]
    rounds_up = len(shape) == 2 or architecture.block.startswith("blur")
    layouts, channels_in = [], 1
    for channels in widths:
        reduced = tuple(
            size - 1 if architecture.block == "stride1" else (size + rounds_up) // 2 for size in shape
        )
        layouts.append(BlockLayout(channels_in, channels, shape, reduced))
        channels_in, shape = channels, reduced
    return layouts


def dense_sizes(architecture: Architecture, features: int, classes: int) -> tuple[int, ...]:
    return features, *widths_of(architecture.dense), 1 if architecture.output == "sigmoid" else classes


def norm_groups(block_norm: str, channels: int) -> int:
    """Instance norm has a group per channel; group norm has the most groups, up to 4, of 2 or more."""
    if block_norm == "instance":
        return channels
    return max((groups for groups in (2, 3, 4) if channels % groups == 0 and groups < channels), default=1)
