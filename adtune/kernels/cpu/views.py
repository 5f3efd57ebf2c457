"""Reading and writing the part of a volume that a band covers."""

from typing import NamedTuple

import numpy as np

from adtune.kernels.cpu.bands import Band
from adtune.kernels.cpu.compiling import inline
from adtune.kernels.cpu.pointers import Pointer, at, load_first, prefetch, store_first
from adtune.kernels.cpu.vector import Vector, splat


class View(NamedTuple):
    """A volume, in which planes and rows are counted from a band's corner."""

    corner: Pointer
    x: int
    y: int
    shape: tuple[int, int, int]
    ahead: int  # elements to the next band's corner


@inline
def view_of(volumes: np.ndarray, band: Band, channel: int, shrink: int = 1) -> View:
    """One channel of (F, B, C, X, Y, Z) volumes that are ``shrink`` times smaller than the layout's."""
    size_x, size_y, size_z = volumes.shape[3:]
    x, y = band.x // shrink, band.y // shrink
    ahead = (band.step[0] * size_y + band.step[1]) // shrink * size_z
    corner = at(volumes, (band.fold, band.scan, channel, x, y))
    return View(corner, x, y, (size_x, size_y, size_z), ahead)


@inline
def holds(view: View, plane: int, row: int) -> bool:
    return (0 <= view.x + plane < view.shape[0]) & (0 <= view.y + row < view.shape[1])


@inline
def visit(view: View, plane: int, row: int, z: int) -> Pointer:
    """The address of a voxel. The same voxel of the next band is prefetched."""
    address = view.corner + ((plane * view.shape[1] + row) * view.shape[2] + z)
    prefetch(address + view.ahead)
    return address


@inline
def read(view: View, plane: int, row: int, z: int) -> Vector:
    """A vector along Z, with zeros outside the volume."""
    if holds(view, plane, row):
        return load_first(visit(view, plane, row, z), view.shape[2] - z)
    return splat(0)


@inline
def write(view: View, plane: int, row: int, z: int, values: Vector) -> None:
    """Store as much of a vector along Z as is inside the volume."""
    if holds(view, plane, row):
        store_first(visit(view, plane, row, z), view.shape[2] - z, values)
