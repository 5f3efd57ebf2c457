"""The backward pass of ``convolve_pool``. ``cells`` describes the layout."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from adtune.kernels.cuda.access import load_rows, store_rows
from adtune.kernels.cuda.cells import (
    COLUMNS,
    GROUP,
    MATRIX,
    cells_in,
    group_count,
    matrix_offsets,
    maxima_in,
    multiply,
    patches_of,
    plane_tile,
    pooled_of,
    voxel_of,
)
from adtune.kernels.cuda.channels import compact, row_of
from adtune.kernels.cuda.launch import Backwards, Doubles, Floats, Kernel, kernel
from adtune.kernels.engine import Pooled

# Programs that share one fold's weight gradient. Five folds then fill a large GPU, and since the
# number does not depend on theirs, a fold's sums are the same in any company.
_PROGRAMS = 104


def of_outputs(outputs: Tensor, maxima: Tensor, pooled: Pooled, shape: tuple[int, ...]) -> Tensor:
    """The gradient of the packed outputs, given that of what was ``pooled`` from them."""
    dy = torch.empty_like(outputs)
    _output_gradient(
        (math.prod(dy.shape[:3]) * _output_gradient.tiles(dy.shape[3]),), outputs, dy, maxima,
        pooled.maxima.contiguous(), *compact(pooled.sums, pooled.squares), dy.shape[2], *shape,
    )  # fmt: skip
    return dy


def of_input(dy: Tensor, matrices: Tensor, channels_in: int, shape: tuple[int, ...]) -> Tensor:
    folds, batch, channels, cells = dy.shape[:4]
    dx = dy.new_empty((folds, batch, channels_in, *shape), dtype=torch.float32)
    grid = _input_gradient.tiles(cells), group_count(channels_in), folds * batch
    _input_gradient(grid, dy, matrices, dx, batch, channels, channels_in, *shape)
    return dx


def of_weight(corners: Tensor, dy: Tensor, shape: tuple[int, ...]) -> Tensor:
    batch, channels = dy.shape[1:3]
    shares, grid = _share_out(_weight_gradient, corners, channels)
    _weight_gradient(grid, corners, dy, shares, batch, channels, corners.shape[2], *shape)
    return _collect(shares)


def of_first_weight(
    corners: Tensor, matrices: Tensor, maxima: Tensor, pooled: Pooled, shape: tuple[int, ...]
) -> Tensor:
    """``of_outputs`` and ``of_weight`` in one, for a single input channel whose outputs were not kept."""
    batch, channels = maxima.shape[1:3]
    shares, grid = _share_out(_first_weight_gradient, corners, channels)
    _first_weight_gradient(
        grid, corners, matrices, shares, maxima,
        pooled.maxima.contiguous(), *compact(pooled.sums, pooled.squares), batch, channels, *shape,
    )  # fmt: skip
    return _collect(shares)


def _share_out(worker: Kernel, corners: Tensor, channels: int) -> tuple[Tensor, tuple[int, int, int]]:
    """Room for each program's share of the matrices' gradient, and the grid (matrices, shares, folds)."""
    folds, batch, channels_in, cells = corners.shape[:4]
    matrices = group_count(channels) * channels_in
    count = max(1, min(_PROGRAMS // matrices, batch * worker.tiles(cells) // 4))
    shares = corners.new_empty((folds, channels, channels_in, count, 64, 8), dtype=torch.float32)
    return shares, (matrices, count, folds)


def _collect(shares: Tensor) -> Tensor:
    dw = shares.new_empty((*shares.shape[:3], 3, 3, 3))
    _add_shares((math.prod(shares.shape[:3]),), shares, dw, shares.shape[3])
    return dw


@triton.jit
def _unpool(
    y: tl.tensor, place: tl.tensor, exists: tl.tensor,
    maximum: tl.tensor, d_maximum: tl.tensor, d_sum: tl.tensor, d_squares: tl.tensor,
) -> tl.tensor:  # fmt: skip
    dy = tl.where(exists, d_sum + 2 * d_squares * y, 0.0)
    return tl.where(maximum.to(tl.int32, bitcast=True) & 7 == place, dy + d_maximum, dy)


@kernel(tile=256, warps=4)
def _output_gradient(
    outputs: Backwards, dy: Backwards, maxima: Floats, d_maxima: Floats, d_sums: Doubles, d_squares: Doubles,
    sharing: tl.int32, channels: tl.int32, X: tl.int32, Y: tl.int32, Z: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    cells = cells_in(X, Y, Z)
    plane, cell = plane_tile(cells, TILE)
    cell, place = cell[:, None], tl.arange(0, 8)[None, :]
    offsets = (plane * cells + cell) * 8 + place
    pooled, whole = pooled_of(cell, X, Y, Z)
    pooled += plane * maxima_in(X, Y, Z)
    row = row_of(plane, sharing, channels)
    _, exists = voxel_of(cell, place, 0, X, Y, Z)
    gradient = _unpool(
        tl.load(outputs + offsets, cell < cells).to(tl.float32), place, exists,
        tl.load(maxima + pooled, whole, 0.0), tl.load(d_maxima + pooled, whole, 0.0),
        tl.load(d_sums + row).to(tl.float32), tl.load(d_squares + row).to(tl.float32),
    )  # fmt: skip
    tl.store(dy + offsets, gradient, cell < cells)


@kernel(tile=64, warps=4, stages=3)
def _input_gradient(
    dy: Backwards, matrices: Backwards, dx: Floats,
    batch: tl.int32, channels: tl.int32, channels_in: tl.int32,
    X: tl.int32, Y: tl.int32, Z: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    group, scan = tl.program_id(1), tl.program_id(2).to(tl.int64)
    corner = tl.program_id(0) * TILE + tl.arange(0, TILE)
    dy += scan * channels * cells_in(X, Y, Z) * 8
    matrices += (scan // batch * tl.num_programs(1) + group) * channels * MATRIX
    # A corner feeds the eight cells that end with its own.
    first_cell = corner - ((Y // 2 + 2) * (Z // 2 + 1) + 1)
    gradient = multiply(dy, matrices, first_cell, channels, X, Y, Z)

    # As (GROUP, 4, 2 * TILE), the last axis follows Z in memory.
    gradient = gradient.reshape(TILE, 4, 2, GROUP).permute(3, 1, 0, 2).reshape(GROUP, 4, 2 * TILE)
    along = tl.arange(0, 2 * TILE)[None, :]
    place = tl.arange(0, 4)[:, None] * 2 + along % 2
    voxel, exists = voxel_of(tl.program_id(0) * TILE + along // 2, place, 1, X, Y, Z)
    member = tl.arange(0, GROUP)[:, None, None]
    dx += (scan * channels_in + group * GROUP) * X * Y * Z
    used = group * GROUP + member < channels_in
    store_rows(dx, member * (X * Y * Z) + voxel[None, :, :], gradient, used & exists[None, :, :])


@triton.jit
def _store_share(
    shares: tl.tensor, share: tl.tensor, channels: tl.int32, channels_in: tl.int32,
) -> None:  # fmt: skip
    """Store this program's share, given as (GROUP, 64, 8)."""
    group, source = tl.program_id(0) // channels_in, tl.program_id(0) % channels_in
    channel = group * GROUP + tl.arange(0, GROUP)[:, None]
    pair = (tl.program_id(2).to(tl.int64) * channels + channel) * channels_in + source
    offsets = (pair * tl.num_programs(1) + tl.program_id(1)) * 512 + tl.arange(0, 512)[None, :]
    tl.store(shares + offsets, share.reshape(GROUP, 512), channel < channels)


@kernel(tile=64, warps=4, stages=3)
def _weight_gradient(
    corners: Backwards, dy: Backwards, shares: Floats,
    batch: tl.int32, channels: tl.int32, channels_in: tl.int32,
    X: tl.int32, Y: tl.int32, Z: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    group, source = tl.program_id(0) // channels_in, tl.program_id(0) % channels_in
    cells = cells_in(X, Y, Z)
    tiles = tl.cdiv(cells, TILE)
    place, member = tl.arange(0, COLUMNS) % 8, tl.arange(0, COLUMNS) // 8
    share = tl.zeros((64, COLUMNS), tl.float32)
    for task in range(tl.program_id(1), batch * tiles, tl.num_programs(1)):
        scan = tl.program_id(2).to(tl.int64) * batch + task // tiles
        cell = task % tiles * TILE + tl.arange(0, TILE)
        offsets, exists = patches_of(cell, X, Y, Z)
        patches = tl.load(corners + (scan * channels_in + source) * cells * 8 + offsets, exists, 0.0)
        start = (scan * channels + group * GROUP) * cells * 8
        outputs = (member * cells * 8 + place)[None, :] + cell[:, None] * 8
        present = (group * GROUP + member < channels)[None, :] & (cell < cells)[:, None]
        share = tl.dot(patches.T, tl.load(dy + start + outputs, present, 0.0), share)
    _store_share(shares, share.reshape(64, GROUP, 8).permute(1, 0, 2), channels, channels_in)


@kernel(tile=64, warps=4, stages=2)
def _first_weight_gradient(
    corners: Backwards, matrices: Backwards, shares: Floats,
    maxima: Floats, d_maxima: Floats, d_sums: Doubles, d_squares: Doubles,
    sharing: tl.int32, batch: tl.int32, channels: tl.int32,
    X: tl.int32, Y: tl.int32, Z: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    group, fold = tl.program_id(0), tl.program_id(2)
    cells, plane_size = cells_in(X, Y, Z), maxima_in(X, Y, Z)
    tiles = tl.cdiv(cells, TILE)
    channel, place = group * GROUP + tl.arange(0, GROUP), tl.arange(0, 8)
    used = channel < channels
    matrix = tl.load(
        matrices + (fold * tl.num_programs(0) + group) * MATRIX + matrix_offsets(tl.arange(0, 64))
    )
    share = tl.zeros((64, COLUMNS), tl.float32)
    for task in range(tl.program_id(1), batch * tiles, tl.num_programs(1)):
        scan = fold * batch + task // tiles
        cell = task % tiles * TILE + tl.arange(0, TILE)
        offsets, exists = patches_of(cell, X, Y, Z)
        patches = tl.load(corners + scan.to(tl.int64) * cells * 8 + offsets, exists, 0.0)

        pooled, whole = pooled_of(cell, X, Y, Z)
        start = (scan.to(tl.int64) * channels + group * GROUP) * plane_size
        pooled = tl.arange(0, GROUP)[:, None] * plane_size + pooled[None, :]
        present = used[:, None] & whole[None, :]
        row = scan // sharing * channels + channel
        _, real = voxel_of(cell[:, None], place[None, :], 0, X, Y, Z)
        dy = _unpool(
            tl.dot(patches, matrix).reshape(TILE, 8, GROUP), place[None, :, None], real[:, :, None],
            load_rows(maxima + start, pooled, present).T[:, None, :],
            load_rows(d_maxima + start, pooled, present).T[:, None, :],
            tl.load(d_sums + row, used, 0.0).to(tl.float32)[None, None, :],
            tl.load(d_squares + row, used, 0.0).to(tl.float32)[None, None, :],
        )  # fmt: skip
        share = tl.dot(patches.T, dy.reshape(TILE, COLUMNS).to(patches.dtype), share)
    _store_share(shares, share.reshape(64, 8, GROUP).permute(2, 0, 1), channels, 1)


@kernel(tile=32, warps=8)
def _add_shares(shares: Floats, dw: Floats, count: tl.int32, TILE: tl.constexpr) -> None:
    """Each of the 27 weights stands in a matrix once for every place in a cell."""
    pair = tl.program_id(0).to(tl.int64)
    tap, place = tl.arange(0, 256) // 8, tl.arange(0, 256) % 8
    x, y, z = tap // 9 + place // 4, tap // 3 % 3 + place // 2 % 2, tap % 3 + place % 2
    row = (x // 2 * 4 + y // 2 * 2 + z // 2) * 8 + x % 2 * 4 + y % 2 * 2 + z % 2
    total = tl.zeros((256,), tl.float32)
    for first in range(0, count, TILE):
        share = first + tl.arange(0, TILE)[:, None]
        offsets, present = share * 512 + (row * 8 + place)[None, :], (share < count) & (tap < 27)[None, :]
        total += tl.sum(load_rows(shares + pair * count * 512, offsets, present), 0)
    tl.store(dw + pair * 27 + tl.arange(0, 32), tl.sum(total.reshape(32, 8), 1), tl.arange(0, 32) < 27)
