"""How a volume is cut into bands: pieces of four planes and a few rows, whose work stays in the cache.

In scratch memory a band's rows lie end to end with one zero between them. That zero pads both its
neighbours, so a plane is one flat run, and each of the 3x3 taps is a fixed offset into it.
"""

from typing import Any, NamedTuple

import numpy as np

from adtune.kernels.cpu.compiling import inline
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import at, load_first, prefetch, store, store_first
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
    step: tuple[int, int]  # along X and Y to the next band, whose memory is asked for during this one


class View(NamedTuple):
    """A volume, in which planes and rows are counted from a band's corner."""

    corner: Any
    x: int
    y: int
    shape: tuple[int, int, int]
    ahead: int  # elements to the next band's corner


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
    size_x, size_y, _ = layout.shape
    x, y = number // layout.across * PLANES, number % layout.across * layout.rows
    step = (0, layout.rows) if y + layout.rows < size_y else (PLANES, -y)
    return Band(fold, scan, x, y, min(PLANES, size_x - x), min(layout.rows, size_y - y), step)


@inline
def view_of(volumes: np.ndarray, band: Band, channel: int, shrink: int) -> View:
    """One channel of (F, B, C, X, Y, Z) volumes that are ``shrink`` times smaller than the layout's."""
    size_x, size_y, size_z = volumes.shape[3:]
    x, y = band.x // shrink, band.y // shrink
    ahead = (band.step[0] * size_y + band.step[1]) // shrink * size_z
    corner = at(volumes, (band.fold, band.scan, channel, x, y))
    return View(corner, x, y, (size_x, size_y, size_z), ahead)


@inline
def holds(view: View, plane: int, row: int) -> bool:
    return (np.uint64(view.x + plane) < np.uint64(view.shape[0])) & (
        np.uint64(view.y + row) < np.uint64(view.shape[1])
    )


@inline
def visit(view: View, plane: int, row: int, z: int) -> Any:
    """The address of a voxel. The same voxel of the next band is prefetched."""
    address = view.corner + ((plane * view.shape[1] + row) * view.shape[2] + z)
    prefetch(address + view.ahead)
    return address


@inline
def read(view: View, plane: int, row: int, z: int) -> Any:
    """A vector along Z, with zeros outside the volume."""
    if holds(view, plane, row):
        return load_first(visit(view, plane, row, z), view.shape[2] - z)
    return splat(0)


@inline
def write(view: View, plane: int, row: int, z: int, values: Any) -> None:
    """Store as much of a vector along Z as is inside the volume."""
    if holds(view, plane, row):
        store_first(visit(view, plane, row, z), view.shape[2] - z, values)


@inline
def write_planes(view: View, row: int, z: int, planes: Any) -> None:
    for plane in range(PLANES):
        write(view, plane, row, z, planes[plane])


@inline
def clear_runs(runs: Any, layout: Layout, start: int) -> None:
    """Write a vector of zeros at ``start`` in each run of one channel."""
    for point in range(POINTS):
        store(runs + (point * layout.stride + start), splat(0))
