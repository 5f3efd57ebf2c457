"""The sums and second moments of a volume's zero-padded 3x3x3 patches.

Over patches centred anywhere in space, the sum of ``patch[a] * patch[b]`` is the volume's autocorrelation
at lag ``b - a``, and there are only 63 distinct lags. The centres outside the volume must then be taken
away. Along one axis, those are the centre before it, whose last tap alone is inside, and the centre after
it, whose first tap is. Each is again an autocorrelation, of one face. Over three axes this makes a signed
sum over 27 boxes: the volume, and its faces, edges and corners.
"""

from itertools import product
from math import ceil
from typing import Any

import numpy as np

from adtune.kernels.cpu.compiling import inline, kernel, routine, with_constant
from adtune.kernels.cpu.host import REGISTERS, WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import Pointer, at, clear, load_first, on_stack, store, stream
from adtune.kernels.cpu.products import add_lagged_products
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import splat, total

_SPAN = 5  # Lags along Y and Z are from -2 to 2, and those along X from 0 to 2.
_LAGS = 3 * _SPAN * _SPAN
_TILE = (REGISTERS - _SPAN - 1) // _SPAN
_SLAB = 8  # planes in a task
_CHUNK = 4096  # values that are summed in float32

_WHOLE, _FIRST, _LAST = range(3)  # A box's side: what it takes of an axis.
_TAPS = np.array(list(product(range(3), repeat=3)))


def _lag_index(a: np.ndarray, b: np.ndarray) -> int:
    """Where ``_autocorrelate`` puts the lag between two taps, which is the same both ways."""
    i, j, k = max(tuple(b - a), tuple(a - b))
    return (i * _SPAN + j + 2) * _SPAN + k + 2


_LAG_INDEX = np.array([[_lag_index(a, b) for b in _TAPS] for a in _TAPS])
# [side_x, side_y, side_z, tap]: the sign with which a box counts for a tap, or 0.
_SIGNS = np.einsum("ia,jb,kc->ijkabc", *[np.array([[1, 1, 1], [0, 0, -1], [-1, 0, 0]])] * 3).reshape(
    3, 3, 3, 27
)


def patch_moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (F, B, X, Y, Z) volumes, float64 sums (F, B, 27) and sums of products (F, B, 27, 27)."""
    folds, batch, size_x, size_y, size_z = x.shape
    team = current_team()
    parts = 2 + ceil(size_x / _SLAB)  # The two faces across X, and the slabs of the whole volume.
    moments = empty(folds, batch, parts, 27, 28, dtype=np.float64)
    scratch = empty(team.size, _SLAB + 4, (size_y + 2) * (size_z + 2) // WIDTH + 2, WIDTH)
    _patch_moments(team, x, scratch, moments)
    summed = moments.sum(axis=2)
    return summed[..., 27], summed[..., :27]


@kernel
def _patch_moments(team: Team, x: np.ndarray, scratch: np.ndarray, moments: np.ndarray) -> None:
    for_each(team, x.shape[0] * x.shape[1] * moments.shape[2], _part_moments, (x, scratch, moments))


@routine
def _part_moments(task: int, thread: int, x: np.ndarray, scratch: np.ndarray, moments: np.ndarray) -> None:
    number, part = divmod(task, moments.shape[2])
    fold, scan = divmod(number, x.shape[1])
    side_x = _FIRST + part if part < 2 else _WHOLE
    start_x, size_x = _extent(side_x, x.shape[2])
    if side_x == _WHOLE:
        start_x = (part - 2) * _SLAB
        size_x -= start_x
    padded, lags = at(scratch, (thread, 1)), on_stack(np.float64, _LAGS)
    clear(at(moments, (fold, scan, part)), 27 * 28)
    for box in range(9):
        side_y, side_z = divmod(box, 3)
        (start_y, size_y), (start_z, size_z) = _extent(side_y, x.shape[3]), _extent(side_z, x.shape[4])
        box_sum = _pad(padded, x, (fold, scan, start_x, start_y, start_z), (size_x, size_y, size_z))
        _autocorrelate(lags, padded, (size_x, size_y, size_z))
        signs = at(_SIGNS, (side_x, side_y, side_z))
        for a in range(27):
            if signs[a]:
                row = at(moments, (fold, scan, part, a))
                row[27] += signs[a] * box_sum
                for b in range(27):
                    if signs[b]:
                        row[b] += signs[a] * lags[_LAG_INDEX[a, b]]


@inline
def _extent(side: int, size: int) -> tuple[int, int]:
    """Where a box starts along an axis, and its size."""
    return size - 1 if side == _LAST else 0, size if side == _WHOLE else 1


@inline
def _pitches(shape: tuple[int, int, int]) -> tuple[int, int]:
    """Floats to the next plane and to the next row, with two zeros between neighbours on each axis."""
    pitch = shape[2] + 2
    return ((shape[1] + 2) * pitch + WIDTH - 1) // WIDTH * WIDTH, pitch


@inline
def _pad(padded: Pointer, x: np.ndarray, corner: Any, shape: tuple[int, int, int]) -> float:
    """Copy a box's first slab and the two planes after it, and give the slab's sum."""
    fold, scan, start_x, start_y, start_z = corner
    size_x, size_y, size_z = shape
    plane, pitch = _pitches(shape)
    margin = 2 * pitch + 2
    clear(padded + -margin, margin)
    slab_sum = 0.0
    for i in range(min(size_x, _SLAB + 2)):
        sums = splat(0)
        for j in range(size_y):
            source = at(x, (fold, scan, start_x + i, start_y + j)) + start_z
            for z in range(0, pitch, WIDTH):
                values = load_first(stream(source + z), size_z - z)
                store(padded + (i * plane + j * pitch + z), values)
                sums += values
        clear(padded + (i * plane + size_y * pitch), plane - size_y * pitch + margin)
        if i < _SLAB:
            slab_sum += total(sums)
    return slab_sum


@inline
def _autocorrelate(lags: Pointer, padded: Pointer, shape: tuple[int, int, int]) -> None:
    """``lags[i, j + 2, k + 2] = sum(box[x, y, z] * box[x + i, y + j, z + k])``, for ``x`` in the slab."""
    plane, pitch = _pitches(shape)
    sums = on_stack(np.float32, _LAGS)
    clear(lags, _LAGS)
    for start in range(0, min(shape[0], _SLAB) * plane, _CHUNK):
        clear(sums, _LAGS)
        for i in range(3):
            length = min(_CHUNK, min(shape[0] - i, _SLAB) * plane - start)
            ahead = padded + (start + i * plane - 2)
            for j in range(-2 if i else 0, 3, _TILE):
                target, behind = sums + (i * _SPAN + j + 2) * _SPAN, padded + (start - j * pitch)
                with_constant(
                    add_lagged_products,
                    min(_TILE, 3 - j),
                    _TILE,
                    _SPAN,
                    target,
                    behind,
                    -pitch,
                    ahead,
                    length,
                )
        for lag in range(_LAGS):
            lags[lag] += sums[lag]
