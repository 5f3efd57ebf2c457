"""How a volume is cut into bands: pieces of four planes and a few rows, whose work stays in the cache.

In scratch memory a band's rows lie end to end with one zero between them. That zero pads both its
neighbours, so a plane is one flat run, and each of the 3x3 taps is a fixed offset into it.
"""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from adtune.kernels.cpu.compiling import inline
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import LINE, empty
from adtune.kernels.cpu.pointers import Pointer, store
from adtune.kernels.cpu.vector import splat
from adtune.kernels.cpu.winograd import PLANES, POINTS, store_inputs

# Floats in a band's plane, such that a tile's runs fit the first-level cache. With one input channel,
# there is room for longer ones.
_RUN = 600


class Layout(NamedTuple):
    """The bands of one scan."""

    shape: tuple[int, int, int]
    rows: int  # in each band but the last of its planes; even, so that no pooling window is cut
    across: int  # bands along Y
    bands: int
    pitch: int  # floats from a row to the next in scratch
    stride: int  # floats from a run to the next in scratch


class Band(NamedTuple):
    fold: int
    scan: int
    x: int
    y: int
    planes: int
    rows: int
    step: tuple[int, int]  # along X and Y to the next band, whose memory is asked for during this one


def layout_of(shape: tuple[int, ...]) -> Layout:
    """For a convolution whose input is (F, B, C, X, Y, Z)."""
    channels, size_x, size_y, size_z = shape[2:]
    run = 2 * _RUN if channels == 1 else _RUN
    pitch = size_z + 1
    across = ceil(size_y / max(2, run // pitch // 2 * 2))
    rows = 2 * ceil(size_y / (2 * across))  # Spread evenly over the bands.
    across = ceil(size_y / rows)
    # A run has a row either side, and room for the vectors that overhang its end. It is an odd number of
    # cache lines, so that runs do not compete for the same few sets of the cache.
    lines = ceil(((rows + 2) * pitch + 4 * WIDTH) / LINE) | 1
    return Layout((size_x, size_y, size_z), rows, across, across * ceil(size_x / PLANES), pitch, lines * LINE)


def scratch_for(layout: Layout, threads: int, channels: int) -> np.ndarray:
    """(threads, channels, POINTS, run): a run for each point of each channel."""
    return empty(threads, channels, POINTS, layout.stride)


@inline
def band_at(layout: Layout, fold: int, scan: int, number: int) -> Band:
    size_x, size_y, _ = layout.shape
    x, y = number // layout.across * PLANES, number % layout.across * layout.rows
    step = (0, layout.rows) if y + layout.rows < size_y else (PLANES, -y)
    return Band(fold, scan, x, y, min(PLANES, size_x - x), min(layout.rows, size_y - y), step)


@inline
def transform_inputs(runs: Pointer, read: Any, source: Any, rows: int, layout: Layout) -> None:
    """Fill one channel's runs from ``read(source, plane, row, z)``, over a band and one voxel around it."""
    clear_runs(runs, layout, 0)
    for row in range(-1, rows + 1):
        for z in range(0, layout.pitch, WIDTH):
            store_inputs(
                runs + (1 + (row + 1) * layout.pitch + z),
                layout.stride,
                read(source, -1, row, z),
                read(source, 0, row, z),
                read(source, 1, row, z),
                read(source, 2, row, z),
                read(source, 3, row, z),
                read(source, 4, row, z),
            )
    # The weights' gradient multiplies what overhangs the end by zero, which would not remove a stale NaN.
    clear_runs(runs, layout, 1 + (rows + 2) * layout.pitch)


@inline
def clear_runs(runs: Pointer, layout: Layout, start: int) -> None:
    """Write a vector of zeros at ``start`` in each run of one channel."""
    for point in range(POINTS):
        store(runs + (point * layout.stride + start), splat(0))
