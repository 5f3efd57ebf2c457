"""The convolution, pooled as it is computed. ``cells`` describes the layout."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from adtune.kernels.cuda import gradients
from adtune.kernels.cuda.access import store_rows
from adtune.kernels.cuda.cells import (
    GROUP,
    MATRIX,
    cell_count,
    cells_in,
    group_count,
    matrix_offsets,
    maxima_in,
    multiply,
    pack,
    patches_of,
    pooled_of,
    spread,
    voxel_of,
)
from adtune.kernels.cuda.channels import add_tiles
from adtune.kernels.cuda.launch import BACKWARD, Backwards, Doubles, Floats, Forwards, kernel
from adtune.kernels.engine import Pooled

_FIRST_PROGRAMS = 39  # for each scan; ten scans then fill the 132 multiprocessors of an H100 three deep


def convolve_pool(x: Tensor, weight: Tensor) -> Pooled:
    return Pooled(*_ConvolvePool.apply(x, weight))


def convolve_pool_only(x: Tensor, weight: Tensor) -> Tensor:
    corners, _ = pack(x, trains=False)
    matrices, _ = spread(weight, transposed=False)
    maxima, _, _ = _pool(corners, matrices, weight.shape[1], x.shape[3:], keeps=False)
    return maxima


class _ConvolvePool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.shape = x.shape[3:]
        # The first block's outputs are the largest tensor by far, and quicker to compute again than to keep.
        ctx.recomputes = x.shape[2] == 1 and not ctx.needs_input_grad[0]
        corners, backward_corners = pack(x, trains=True)
        matrices, backward_matrices = spread(weight, transposed=not ctx.recomputes)
        maxima, moments, outputs = _pool(
            corners, matrices, weight.shape[1], ctx.shape, keeps=not ctx.recomputes
        )
        ctx.save_for_backward(backward_corners, backward_matrices, maxima, outputs)
        sums, squares = add_tiles(moments)
        return maxima, sums, squares

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *pooled_gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        corners, matrices, maxima, outputs = ctx.saved_tensors
        pooled = Pooled(*pooled_gradient)
        if ctx.recomputes:
            return None, gradients.of_first_weight(corners, matrices, maxima, pooled, ctx.shape)
        dy = gradients.of_outputs(outputs, maxima, pooled, ctx.shape)
        dx = (
            gradients.of_input(dy, matrices, corners.shape[2], ctx.shape) if ctx.needs_input_grad[0] else None
        )
        return dx, gradients.of_weight(corners, dy, ctx.shape)


def _pool(
    corners: Tensor, matrices: Tensor, channels: int, shape: tuple[int, ...], *, keeps: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The maxima, each program's sum and squares, and the packed outputs if it ``keeps`` them."""
    folds, batch, channels_in = corners.shape[:3]
    planes, cells = (folds, batch, channels), cell_count(shape)
    first = channels_in == 1 and not keeps
    programs = min(_pool_first.tiles(cells), _FIRST_PROGRAMS) if first else _convolve_pool.tiles(cells)
    maxima = corners.new_empty((*planes, *(size // 2 for size in shape)), dtype=torch.float32)
    moments = corners.new_empty((2, *planes, programs), dtype=torch.float64)
    outputs = corners.new_empty((*planes, cells, 8) if keeps else 1, dtype=BACKWARD)
    grid = programs, group_count(channels), folds * batch
    arguments: list[Tensor | int] = [corners, matrices, maxima, moments, batch, channels, *shape]
    if first:
        _pool_first(grid, *arguments)
    else:
        _convolve_pool(grid, *arguments, channels_in, outputs, int(keeps))
    return maxima, moments, outputs


@triton.jit
def _store_maxima(
    maxima: tl.tensor, y: tl.tensor, cell: tl.tensor,
    channels: tl.int32, X: tl.int32, Y: tl.int32, Z: tl.int32,
) -> None:  # fmt: skip
    # A value's last three bits are far below its precision. They carry its place to the backward pass.
    marked = y.to(tl.int32, bitcast=True) & -8 | tl.arange(0, 8)[None, :, None]
    largest = tl.max(marked.to(tl.float32, bitcast=True), 1)
    first, member = tl.program_id(1) * GROUP, tl.arange(0, GROUP)[:, None]
    pooled, whole = pooled_of(cell[None, :], X, Y, Z)
    maxima += (tl.program_id(2).to(tl.int64) * channels + first) * maxima_in(X, Y, Z)
    store_rows(maxima, member * maxima_in(X, Y, Z) + pooled, largest.T, (first + member < channels) & whole)


@triton.jit
def _cell_moments(
    y: tl.tensor, cell: tl.tensor, X: tl.int32, Y: tl.int32, Z: tl.int32
) -> tuple[tl.tensor, tl.tensor]:
    _, exists = voxel_of(cell[:, None], tl.arange(0, 8)[None, :], 0, X, Y, Z)
    counted = tl.where(exists[:, :, None], y, 0.0)
    return tl.sum(counted, 1), tl.sum(counted * counted, 1)


@triton.jit
def _store_moments(moments: tl.tensor, sums: tl.tensor, squares: tl.tensor, channels: tl.int32) -> None:
    channel = tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    moments += (tl.program_id(2).to(tl.int64) * channels + channel) * tl.num_programs(0) + tl.program_id(0)
    tl.store(moments, tl.sum(sums, 0), channel < channels)
    moments += tl.num_programs(2).to(tl.int64) * channels * tl.num_programs(0)
    tl.store(moments, tl.sum(squares, 0), channel < channels)


@kernel(tile=64, warps=4, stages=3)
def _convolve_pool(
    corners: Forwards, matrices: Forwards, maxima: Floats, moments: Doubles,
    batch: tl.int32, channels: tl.int32, X: tl.int32, Y: tl.int32, Z: tl.int32,
    channels_in: tl.int32, outputs: Backwards, keeps: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    group, scan, cells = tl.program_id(1), tl.program_id(2).to(tl.int64), cells_in(X, Y, Z)
    cell = tl.program_id(0) * TILE + tl.arange(0, TILE)
    corners += scan * channels_in * cells * 8
    matrices += (tl.program_id(2) // batch * tl.num_programs(1) + group).to(tl.int64) * channels_in * MATRIX
    y = multiply(corners, matrices, cell, channels_in, X, Y, Z)
    _store_maxima(maxima, y, cell, channels, X, Y, Z)
    sums, squares = _cell_moments(y, cell, X, Y, Z)
    _store_moments(moments, sums, squares, channels)
    if keeps:
        channel = group * GROUP + tl.arange(0, GROUP)[:, None]
        entry = tl.program_id(0) * TILE * 8 + tl.arange(0, TILE * 8)[None, :]
        packed = y.permute(2, 0, 1).reshape(GROUP, TILE * 8)
        present = (channel < channels) & (entry < cells * 8)
        tl.store(outputs + (scan * channels + channel) * cells * 8 + entry, packed, present)


@kernel(tile=64, warps=4, stages=3)
def _pool_first(
    corners: Forwards, matrices: Forwards, maxima: Floats, moments: Doubles,
    batch: tl.int32, channels: tl.int32, X: tl.int32, Y: tl.int32, Z: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """With one input channel there is one matrix, so a program holds it and goes through many tiles."""
    group, scan, cells = tl.program_id(1), tl.program_id(2), cells_in(X, Y, Z)
    corners += scan.to(tl.int64) * cells * 8
    matrices += (scan // batch * tl.num_programs(1) + group) * MATRIX
    matrix = tl.load(matrices + matrix_offsets(tl.arange(0, 64)))
    sums, squares = tl.zeros((TILE, GROUP), tl.float32), tl.zeros((TILE, GROUP), tl.float32)
    for tile in range(tl.program_id(0), tl.cdiv(cells, TILE), tl.num_programs(0)):
        cell = tile * TILE + tl.arange(0, TILE)
        offsets, exists = patches_of(cell, X, Y, Z)
        y = tl.dot(tl.load(corners + offsets, exists, 0.0), matrix).reshape(TILE, 8, GROUP)
        _store_maxima(maxima, y, cell, channels, X, Y, Z)
        tile_sums, tile_squares = _cell_moments(y, cell, X, Y, Z)
        sums, squares = sums + tile_sums, squares + tile_squares
    _store_moments(moments, sums, squares, channels)
