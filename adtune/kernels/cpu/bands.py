"""How a volume is cut into bands: pieces of four planes and a few rows, whose work stays in the cache.

In scratch memory a band's rows lie end to end with one zero between them. That zero pads both its
neighbours, so a plane is one flat run, and each of the 3x3 taps is a fixed offset into it.
"""

from typing import Any, NamedTuple

import numpy as np

from adtune.kernels.cpu.compiling import inline
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import at, load_first, store
from adtune.kernels.cpu.vector import splat
from adtune.kernels.cpu.winograd import PLANES, POINTS

_RUN = 600  # floats in a band's plane: a dozen such runs fit the first-level cache
_LINE = 16  # floats in a cache line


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


def layout_of(shape: tuple[int, ...], run: int = _RUN) -> Layout:
    size_x, size_y, size_z = shape[-3:]
    pitch = size_z + 1
    across = -(-size_y // max(2, run // pitch // 2 * 2))
    rows = 2 * -(-size_y // (2 * across))
    across = -(-size_y // rows)
    # An odd number of cache lines, so that runs do not compete for the same few sets of the cache.
    lines = ((rows + 2) * pitch + 4 * WIDTH) // _LINE + 1 | 1
    return Layout((size_x, size_y, size_z), rows, across, across * -(-size_x // PLANES), pitch, lines * _LINE)


def scratch_for(layout: Layout, threads: int, channels: int) -> np.ndarray:
    """(threads, channels, POINTS, run): a run for each point of each channel."""
    return empty(threads, channels, POINTS, layout.stride)


@inline
def band_at(layout: Layout, fold: int, scan: int, number: int) -> Band:
    x, y = number // layout.across * PLANES, number % layout.across * layout.rows
    return Band(fold, scan, x, y, min(PLANES, layout.shape[0] - x), min(layout.rows, layout.shape[1] - y))


@inline
def load_padded(volumes: np.ndarray, band: Band, channel: int, x: int, y: int, z: int) -> Any:
    """A vector along Z of (F, B, C, X, Y, Z) volumes, with zeros outside them."""
    size_x, size_y, size_z = volumes.shape[3:]
    if 0 <= x < size_x and 0 <= y < size_y:
        return load_first(at(volumes, (band.fold, band.scan, channel, x, y)) + z, size_z - z)
    return splat(0)


@inline
def clear_runs(runs: Any, layout: Layout, start: int, stop: int) -> None:
    """Write zeros from ``start`` to at least ``stop`` in the runs of one channel."""
    for point in range(POINTS):
        for offset in range(start, stop, WIDTH):
            store(runs + (point * layout.stride + offset), splat(0))
