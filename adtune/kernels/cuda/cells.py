"""The layout that turns a convolution of few channels into a product of large matrices.

A *cell* is the 2x2x2 voxels that a pool reduces to one. Its outputs depend on 4x4x4 inputs, which
are eight *corners*: cells shifted back by one voxel. Volumes are packed as (scans, channels, cells, 8),
inputs by corner and outputs by cell, on one grid of ``size // 2 + 1`` along each axis. A patch that
runs off the end of a row meets the next row's zero padding, so a neighbour is always a fixed step away.

Each input channel then adds ``patches (cells, 64) @ matrix (64, 8 * GROUP)`` to the outputs, where the
matrix holds the 27 weights once for each voxel of a cell. Its zeros cost less than the loads that they save.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from adtune.kernels.cuda.access import load_rows
from adtune.kernels.cuda.launch import BACKWARD, FORWARD, Backwards, Floats, Forwards, kernel

GROUP = tl.constexpr(16)  # output channels in one matrix
COLUMNS = tl.constexpr(8 * GROUP.value)
MATRIX = tl.constexpr(64 * COLUMNS.value)


def cell_count(shape: tuple[int, ...]) -> int:
    return math.prod(size // 2 + 1 for size in shape)


def group_count(channels: int) -> int:
    return -(-channels // GROUP.value)


def pack(x: Tensor, *, trains: bool) -> tuple[Tensor, Tensor]:
    """(F, B, C, X, Y, Z) as corners, in the forward type and, if it ``trains``, in the backward type."""
    planes, shape = x.shape[:3], x.shape[3:]
    cells = cell_count(shape)
    forward = x.new_empty((*planes, cells, 8), dtype=FORWARD)
    backward = torch.empty_like(forward, dtype=BACKWARD) if trains else x.new_empty(1, dtype=BACKWARD)
    _pack((math.prod(planes) * _pack.tiles(cells),), x.contiguous(), forward, backward, *shape, int(trains))
    return forward, backward


def spread(weight: Tensor, *, transposed: bool) -> tuple[Tensor, Tensor]:
    """(F, C, C_in, 3, 3, 3) as matrices (F, groups, C_in, 64, COLUMNS), in the forward and backward types.

    With ``transposed``, the second are those that take the outputs' gradient to the inputs'.
    """
    folds, channels, channels_in = weight.shape[:3]
    size = folds, group_count(channels), channels_in, MATRIX.value
    transposed_size = folds, group_count(channels_in), channels, MATRIX.value
    forward = weight.new_empty(size, dtype=FORWARD)
    backward = weight.new_empty(transposed_size if transposed else size, dtype=BACKWARD)
    matrices = max(math.prod(each.shape[1:3]) for each in (forward, backward))
    grid = matrices, _spread.tiles(64), folds
    _spread(grid, weight.contiguous(), forward, backward, channels, channels_in, int(transposed))
    return forward, backward


@triton.jit
def cells_in(X: tl.int32, Y: tl.int32, Z: tl.int32) -> tl.tensor:
    return (X // 2 + 1) * (Y // 2 + 1) * (Z // 2 + 1)


@triton.jit
def maxima_in(X: tl.int32, Y: tl.int32, Z: tl.int32) -> tl.tensor:
    return (X // 2) * (Y // 2) * (Z // 2)


@triton.jit
def plane_tile(items: tl.int32, TILE: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's plane (a channel of a scan) and its items there, on a grid of planes * tiles."""
    tiles = tl.cdiv(items, TILE)
    return (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles * TILE + tl.arange(0, TILE)


@triton.jit
def coordinates(index: tl.tensor, Y: tl.int32, Z: tl.int32) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    row = index.to(tl.uint32) // Z.to(tl.uint32)  # Unsigned division is the quicker.
    x = (row // Y.to(tl.uint32)).to(tl.int32)
    row = row.to(tl.int32)
    return x, row - x * Y, index - row * Z


@triton.jit
def voxel_of(
    cell: tl.tensor, place: tl.tensor, shift: tl.constexpr, X: tl.int32, Y: tl.int32, Z: tl.int32
) -> tuple[tl.tensor, tl.tensor]:
    """The voxel at a place (0 to 7) of a cell, or with ``shift`` 1 of a corner; and whether it exists."""
    i, j, k = coordinates(cell, Y // 2 + 1, Z // 2 + 1)
    x, y, z = 2 * i + (place // 4 - shift), 2 * j + (place // 2 % 2 - shift), 2 * k + (place % 2 - shift)
    exists = (x < X) & (y < Y) & (z < Z)
    if shift:
        exists &= (x >= 0) & (y >= 0) & (z >= 0)
    return (x * Y + y) * Z + z, exists


@triton.jit
def pooled_of(cell: tl.tensor, X: tl.int32, Y: tl.int32, Z: tl.int32) -> tuple[tl.tensor, tl.tensor]:
    """A cell's index among the maxima, and whether it is whole and so has one."""
    i, j, k = coordinates(cell, Y // 2 + 1, Z // 2 + 1)
    return (i * (Y // 2) + j) * (Z // 2) + k, (i < X // 2) & (j < Y // 2) & (k < Z // 2)


@triton.jit
def patches_of(cell: tl.tensor, X: tl.int32, Y: tl.int32, Z: tl.int32) -> tuple[tl.tensor, tl.tensor]:
    """Offsets (cells, 64) in a packed plane of the eight corners from each cell on, and which exist."""
    row = tl.arange(0, 64)
    corner = row // 8
    step = (corner // 4 * (Y // 2 + 1) + corner // 2 % 2) * (Z // 2 + 1) + corner % 2
    index = cell[:, None] + step[None, :]
    return index * 8 + (row % 8)[None, :], (index >= 0) & (index < cells_in(X, Y, Z))


@triton.jit
def matrix_offsets(row: tl.tensor) -> tl.tensor:
    return row[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def multiply(
    packed: tl.tensor, matrices: tl.tensor, cell: tl.tensor,
    channels: tl.int32, X: tl.int32, Y: tl.int32, Z: tl.int32,
) -> tl.tensor:  # fmt: skip
    """The convolution at some cells, as (cells, 8, GROUP), on a grid of (tiles, groups, folds * batch)."""
    offsets, exists = patches_of(cell, X, Y, Z)
    entries = matrix_offsets(tl.arange(0, 64))
    total = tl.zeros((cell.shape[0], COLUMNS), tl.float32)
    for _ in range(channels):
        total = tl.dot(tl.load(packed + offsets, exists, 0.0), tl.load(matrices + entries), total)
        packed += cells_in(X, Y, Z) * 8
        matrices += MATRIX
    return total.reshape(cell.shape[0], 8, GROUP)


@kernel(tile=256, warps=4)
def _pack(
    x: Floats, forward: Forwards, backward: Backwards,
    X: tl.int32, Y: tl.int32, Z: tl.int32, trains: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    cells = cells_in(X, Y, Z)
    plane, corner = plane_tile(cells, TILE)
    place = tl.arange(0, 8)
    voxel, exists = voxel_of(corner[None, :], place[:, None], 1, X, Y, Z)
    values = load_rows(x + plane * X * Y * Z, voxel, exists).T
    offsets = (plane * cells + corner[:, None]) * 8 + place[None, :]
    tl.store(forward + offsets, values, corner[:, None] < cells)
    if trains:
        tl.store(backward + offsets, values, corner[:, None] < cells)


@triton.jit
def _taps(row: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Which of the 27 weights stands in each entry of a matrix's rows, and whether any does."""
    corner, source = row[:, None] // 8, row[:, None] % 8
    place = tl.arange(0, COLUMNS)[None, :] // GROUP
    x = corner // 4 * 2 + source // 4 - place // 4
    y = corner // 2 % 2 * 2 + source // 2 % 2 - place // 2 % 2
    z = corner % 2 * 2 + source % 2 - place % 2
    return x * 9 + y * 3 + z, (x >= 0) & (x < 3) & (y >= 0) & (y < 3) & (z >= 0) & (z < 3)


@kernel(tile=8, warps=4)
def _spread(
    weight: Floats, forward: Forwards, backward: Backwards,
    channels: tl.int32, channels_in: tl.int32, transposed: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    matrix, fold = tl.program_id(0), tl.program_id(2).to(tl.int64)
    row = tl.program_id(1) * TILE + tl.arange(0, TILE)
    tap, stands = _taps(row)
    member = tl.arange(0, COLUMNS)[None, :] % GROUP
    weight += fold * channels * channels_in * 27

    matrices = tl.cdiv(channels, GROUP) * channels_in
    if matrix < matrices:
        target, source = matrix // channels_in * GROUP + member, matrix % channels_in
        values = tl.load(
            weight + (target * channels_in + source) * 27 + tap, stands & (target < channels), 0.0
        )
        offsets = (fold * matrices + matrix) * MATRIX + matrix_offsets(row)
        tl.store(forward + offsets, values)
        if transposed == 0:
            tl.store(backward + offsets, values)

    matrices = tl.cdiv(channels_in, GROUP) * channels
    if (transposed != 0) & (matrix < matrices):
        output, input = matrix % channels, matrix // channels * GROUP + member
        mirrored = weight + (output * channels_in + input) * 27 + (26 - tap)
        values = tl.load(mirrored, stands & (input < channels_in), 0.0)
        tl.store(backward + (fold * matrices + matrix) * MATRIX + matrix_offsets(row), values)
