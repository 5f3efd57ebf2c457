"""A batch gathered from the cohort, warped and normalised in one pass."""

import math

import triton
import triton.language as tl
from torch import Tensor

from adtune.kernels.cuda.cells import coordinates, plane_tile
from adtune.kernels.cuda.launch import Floats, Indices, kernel


def draw(
    scans: Tensor, rows: Tensor, warp: Tensor | None, gain: Tensor, centre: Tensor, scale: Tensor
) -> Tensor:
    shape = scans.shape[1:]
    batch = scans.new_empty((*rows.shape, 1, *shape))
    maps = gain if warp is None else warp  # Without a warp, any pointer will do.
    _draw(
        (rows.numel() * _draw.tiles(math.prod(shape)),), batch,
        *(each.contiguous() for each in (scans, rows, maps, gain, centre, scale)),
        rows.shape[1], *shape, int(warp is not None), int(centre[0].numel() > 1),
    )  # fmt: skip
    return batch


@triton.jit
def _source(
    row: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor, size: tl.int32
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Along one axis: the voxels on either side of the position to read, and the weight of the second."""
    offset = tl.load(row) * x + tl.load(row + 1) * y + tl.load(row + 2) * z + tl.load(row + 3)
    position = tl.minimum(tl.maximum(offset + (size - 1) * 0.5, 0.0), size - 1.0)
    below = position.to(tl.int32)
    return below, tl.minimum(below + 1, size - 1), position - below


@triton.jit
def _blend(first: tl.tensor, second: tl.tensor, weight: tl.tensor) -> tl.tensor:
    return first + weight * (second - first)


@triton.jit
def _along_z(scan: tl.tensor, start: tl.tensor, z0: tl.tensor, z1: tl.tensor, weight: tl.tensor) -> tl.tensor:
    return _blend(tl.load(scan + (start + z0)), tl.load(scan + (start + z1)), weight)


@kernel(tile=512, warps=4)
def _draw(
    batch: Floats, scans: Floats, rows: Indices, maps: Floats, gains: Floats, centres: Floats, scales: Floats,
    size: tl.int32, X: tl.int32, Y: tl.int32, Z: tl.int32,
    warps: tl.int32, centre_is_image: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    voxels = X * Y * Z
    sample, voxel = plane_tile(voxels, TILE)
    exists = voxel < voxels
    scan = scans + tl.load(rows + sample) * voxels
    if warps:
        i, j, k = coordinates(voxel, Y, Z)
        x, y, z = i - (X - 1) * 0.5, j - (Y - 1) * 0.5, k - (Z - 1) * 0.5
        x0, x1, wx = _source(maps + sample * 12, x, y, z, X)
        y0, y1, wy = _source(maps + sample * 12 + 4, x, y, z, Y)
        z0, z1, wz = _source(maps + sample * 12 + 8, x, y, z, Z)
        left = _blend(
            _along_z(scan, (x0 * Y + y0) * Z, z0, z1, wz), _along_z(scan, (x0 * Y + y1) * Z, z0, z1, wz), wy
        )
        right = _blend(
            _along_z(scan, (x1 * Y + y0) * Z, z0, z1, wz), _along_z(scan, (x1 * Y + y1) * Z, z0, z1, wz), wy
        )
        values = _blend(left, right, wx)
    else:
        values = tl.load(scan + voxel, exists, 0.0)

    fold = sample.to(tl.int32) // size
    values *= tl.load(gains + sample)
    if centre_is_image:
        values -= tl.load(centres + fold.to(tl.int64) * voxels + voxel, exists, 0.0)
    else:
        values -= tl.load(centres + fold)
    tl.store(batch + sample * voxels + voxel, values * tl.load(scales + fold), exists)
