"""Trilinear resampling of one output plane, with replicated edges.

A ``warp`` points to the 12 floats of a map of ``Engine.draw``. Volumes are contiguous.
"""

from typing import Any

from adtune.kernels.cpu.compiling import inline
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.pointers import Pointer, gather_pairs, load_first, prefetch, store_first, stream
from adtune.kernels.cpu.vector import (
    Vector,
    at_least,
    at_most,
    counting_from,
    first_lane,
    floor,
    fma,
    permute,
    splat,
    where,
)

Shape = tuple[int, int, int]


@inline
def warp_plane(target: Pointer, volume: Pointer, shape: Shape, warp: Pointer, x: int) -> None:
    aligned = warp[1] == warp[2] == warp[4] == warp[6] == warp[8] == warp[9] == 0
    if aligned and abs(warp[10]) < 2:
        _zoom_plane(target, volume, shape, warp, x)
    else:
        _turn_plane(target, volume, shape, warp, x)


@inline
def _zoom_plane(target: Pointer, volume: Pointer, shape: Shape, warp: Pointer, x: int) -> None:
    """When each axis maps to itself: blend four whole rows, then pick along Z from two vectors of them."""
    _, size_y, size_z = shape
    plane = size_y * size_z
    cell_x, weight_x = _cell(_source(warp, 0, shape, x, 0, 0), shape[0])
    planes = volume + int(first_lane(cell_x)) * plane
    next_plane = -plane if warp[0] < 0 else 2 * plane
    for z in range(0, size_z, WIDTH):
        cell_z, weight_z = _cell(_source(warp, 2, shape, 0, 0, counting_from(z)), size_z)
        lowest = _cell(_source(warp, 2, shape, 0, 0, z + WIDTH - 1 if warp[10] < 0 else z), size_z)[0]
        k, lanes = int(first_lane(lowest)), cell_z - lowest
        for y in range(size_y):
            cell_y, weight_y = _cell(_source(warp, 1, shape, 0, y, 0), size_y)
            rows = planes + (int(first_lane(cell_y)) * size_z + k)
            prefetch(rows + next_plane)
            prefetch(target + (plane + y * size_z + z))
            low = _blend_rows(rows, plane, size_z, weight_x, weight_y, size_z - k)
            high = _blend_rows(rows + WIDTH, plane, size_z, weight_x, weight_y, size_z - k - WIDTH)
            values = _mix(_pick(low, high, lanes), _pick(low, high, lanes + 1), weight_z)
            store_first(target + (y * size_z + z), size_z - z, values)


@inline
def _turn_plane(target: Pointer, volume: Pointer, shape: Shape, warp: Pointer, x: int) -> None:
    size_x, size_y, size_z = shape
    plane = size_y * size_z
    for y in range(size_y):
        for z in range(0, size_z, WIDTH):
            i, weight_x = _cell(_source(warp, 0, shape, x, y, counting_from(z)), size_x)
            j, weight_y = _cell(_source(warp, 1, shape, x, y, counting_from(z)), size_y)
            k, weight_z = _cell(_source(warp, 2, shape, x, y, counting_from(z)), size_z)
            rows = fma(i, size_y, j)
            near = _blend_corners(volume, rows, size_z, k, weight_y, weight_z)
            far = _blend_corners(volume + plane, rows, size_z, k, weight_y, weight_z)
            store_first(stream(target + (y * size_z + z)), size_z - z, _mix(near, far, weight_x))


@inline
def _source(warp: Pointer, axis: int, shape: Shape, x: int, y: int, z: Any) -> Vector:
    """The coordinate on ``axis`` that the output voxels (x, y, z) are read from."""
    line = warp + 4 * axis
    middle = (shape[0] - 1) / 2, (shape[1] - 1) / 2, (shape[2] - 1) / 2
    start = fma(line[0], x - middle[0], line[3] + middle[axis])
    return fma(line[2], splat(z) - middle[2], fma(line[1], splat(y) - middle[1], start))


@inline
def _cell(coordinate: Vector, size: int) -> tuple[Vector, Vector]:
    """The lower of two neighbours, both inside the axis whatever the coordinate, and the upper's weight."""
    inside = at_least(at_most(coordinate, size - 1), 0)
    lower = where(inside < size - 2, floor(inside), size - 2)
    return lower, inside - lower


@inline
def _blend_rows(
    rows: Pointer, plane: int, pitch: int, weight_x: Vector, weight_y: Vector, count: int
) -> Vector:
    near = _mix(load_first(rows, count), load_first(rows + pitch, count), weight_y)
    far = _mix(load_first(rows + plane, count), load_first(rows + (plane + pitch), count), weight_y)
    return _mix(near, far, weight_x)


@inline
def _blend_corners(
    volume: Pointer, rows: Vector, pitch: int, k: Vector, weight_y: Vector, weight_z: Vector
) -> Vector:
    a, b = gather_pairs(volume, rows, pitch, k)
    c, d = gather_pairs(volume + pitch, rows, pitch, k)
    return _mix(_mix(a, b, weight_z), _mix(c, d, weight_z), weight_y)


@inline
def _pick(low: Vector, high: Vector, lanes: Vector) -> Vector:
    return where(lanes < WIDTH, permute(low, lanes), permute(high, lanes))


@inline
def _mix(a: Vector, b: Vector, weight: Vector) -> Vector:
    """Exact at both ends, so that a flip or a shift by whole voxels changes no value."""
    return fma(weight, b, (1 - weight) * a)
