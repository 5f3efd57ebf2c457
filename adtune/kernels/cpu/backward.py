"""The gradients of a convolution and its pool, band by band.

The gradient at the convolution's output ``y`` is ``dy = unpooled(d_maxima) + d_sums + 2 y d_squares``.
Convolving ``dy`` with the mirrored weights gives the gradient of ``x``. The weights' gradient is that of
the same mirrored convolution, with ``x`` as its cotangent, so one transform of ``dy`` serves both.
"""

from typing import Any, NamedTuple

import numpy as np

from adtune.kernels.cpu.bands import (
    Band,
    Layout,
    band_at,
    clear_runs,
    layout_of,
    scratch_for,
    transform_inputs,
)
from adtune.kernels.cpu.compiling import inline, kernel, routine
from adtune.kernels.cpu.forward import write_outputs
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import Pointer, at, clear, load_twice
from adtune.kernels.cpu.products import GRADIENT_TILE, TILE, add_weight_gradient, correlate, tile_size
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import Vector, counting_from, first, floor, fma, splat, where
from adtune.kernels.cpu.views import View, holds, read, view_of, visit
from adtune.kernels.cpu.weights import gradient_from_parts, transform_weights
from adtune.kernels.cpu.winograd import POINTS, store_cotangents

# A fold's bands are dealt into parts that each sum their own weight gradient. How many there are
# depends on shapes alone, so the order of the sums does not depend on the threads.
_MOST_PARTS, _FEWEST_PARTS = 16, 4
_PARTS_FLOATS = 2**21


class Upstream(NamedTuple):
    """What the gradient at a convolution's output is made from."""

    outputs: np.ndarray  # (F, B, C, X, Y, Z)
    positions: np.ndarray  # (F, B, C, X // 2, Y // 2, Z // 2)
    d_maxima: np.ndarray  # likewise
    d_sums: np.ndarray  # (F, B, C) float64
    d_squares: np.ndarray  # likewise


class _Job(NamedTuple):
    x: np.ndarray
    mirrored: np.ndarray
    upstream: Upstream
    layout: Layout
    scratch: np.ndarray
    d_x: np.ndarray
    d_parts: np.ndarray  # (F * parts, POINTS, C, 3, C_in, 3)


def gradients(x: np.ndarray, weight: np.ndarray, upstream: Upstream) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of ``x`` and ``weight``."""
    folds, channels, inputs = weight.shape[:3]
    layout, team = layout_of(x.shape), current_team()
    affordable = max(_FEWEST_PARTS, _PARTS_FLOATS // (POINTS * 9 * channels * inputs))
    parts = min(x.shape[1] * layout.bands, _MOST_PARTS, affordable)
    mirrored = transform_weights(weight, mirrored=True)
    d_x, d_parts = empty(*x.shape), empty(folds * parts, POINTS, channels, 3, inputs, 3)
    scratch = scratch_for(layout, team.size, channels + TILE)
    _gradients(team, _Job(x, mirrored, upstream, layout, scratch, d_x, d_parts))
    return d_x, gradient_from_parts(d_parts.reshape(folds, parts, *d_parts.shape[1:]))


@kernel
def _gradients(team: Team, job: _Job) -> None:
    for_each(team, len(job.d_parts), _part_gradients, (job,))


@routine
def _part_gradients(part: int, thread: int, job: _Job) -> None:
    x, mirrored, upstream, layout, scratch, d_x, d_parts = job
    channels, inputs = mirrored.shape[2], x.shape[2]
    parts, bands = len(d_parts) // len(x), x.shape[1] * layout.bands
    fold, share = divmod(part, parts)
    clear(at(d_parts, (part,)), d_parts.size // len(d_parts))
    source, work = at(scratch, (thread, 0)), at(scratch, (thread, channels))
    for number in range(share * bands // parts, (share + 1) * bands // parts):
        band = band_at(layout, fold, number // layout.bands, number % layout.bands)
        length = band.rows * layout.pitch
        for c in range(channels):
            _transform_dy(at(scratch, (thread, c)), upstream, band, c, layout)

        step = tile_size(inputs, TILE)
        for start in range(0, inputs, step):
            tile = min(step, inputs - start)
            correlate(work, source, mirrored, fold, start, tile, length, layout)
            for c in range(tile):
                runs = at(scratch, (thread, channels + c))
                write_outputs(runs, view_of(d_x, band, start + c), band.rows, layout)

        step = tile_size(inputs, GRADIENT_TILE)
        for start in range(0, inputs, step):
            tile = min(step, inputs - start)
            for c in range(tile):
                runs = at(scratch, (thread, channels + c))
                _transform_x(runs, view_of(x, band, start + c), band.rows, layout)
            add_weight_gradient(d_parts, part, work, source, start, tile, length, layout)


@routine
def _transform_dy(runs: Pointer, upstream: Upstream, band: Band, c: int, layout: Layout) -> None:
    terms = (
        view_of(upstream.outputs, band, c),
        view_of(upstream.positions, band, c, shrink=2),
        view_of(upstream.d_maxima, band, c, shrink=2),
        splat(upstream.d_sums[band.fold, band.scan, c]),
        splat(2 * upstream.d_squares[band.fold, band.scan, c]),
    )
    transform_inputs(runs, _dy, terms, band.rows, layout)


@inline
def _dy(terms: Any, plane: int, row: int, z: int) -> Vector:
    """A vector along Z of the gradient at the convolution's output, with zeros outside the volume."""
    outputs, positions, d_maxima, offset, slope = terms
    if not holds(outputs, plane, row):
        return splat(0)
    dy = where(first(outputs.shape[2] - z), fma(slope, read(outputs, plane, row, z), offset), 0)
    if not holds(positions, plane >> 1, row >> 1):
        return dy  # An odd edge belongs to no window.
    count = positions.shape[2] - (z >> 1)
    winners = load_twice(visit(positions, plane >> 1, row >> 1, z >> 1), count)
    gradients = load_twice(visit(d_maxima, plane >> 1, row >> 1, z >> 1), count)
    z_parity = counting_from(0) - 2 * floor(0.5 * counting_from(0))
    return where(winners == z_parity + (4 * (plane & 1) + 2 * (row & 1)), dy + gradients, dy)


@routine
def _transform_x(runs: Pointer, x: View, rows: int, layout: Layout) -> None:
    for row in range(rows):
        for z in range(0, layout.pitch, WIDTH):
            store_cotangents(
                runs + (row * layout.pitch + z),
                layout.stride,
                read(x, 0, row, z),
                read(x, 1, row, z),
                read(x, 2, row, z),
                read(x, 3, row, z),
            )
    clear_runs(runs, layout, rows * layout.pitch)
