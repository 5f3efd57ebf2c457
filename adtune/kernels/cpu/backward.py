"""The gradients of a convolution and its pool, band by band.

The gradient at the convolution's output ``y`` is ``dy = unpooled(d_maxima) + d_sums + 2 y d_squares``.
Convolving ``dy`` with the mirrored weights gives the gradient of ``x``. The weights' gradient is that of
the same mirrored convolution, with ``x`` as its cotangent, so one transform of ``dy`` serves both.
"""

from typing import Any, NamedTuple

import numpy as np

from adtune.kernels.cpu.bands import Band, Layout, band_at, clear_runs, layout_of, load_padded, scratch_for
from adtune.kernels.cpu.compiling import inline, kernel, routine
from adtune.kernels.cpu.forward import store_planes
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import at, clear, load_first, load_twice
from adtune.kernels.cpu.products import GRADIENT_TILE, TILE, add_weight_gradient, correlate, tile_size
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import counting_from, first, floor, fma, splat, where
from adtune.kernels.cpu.winograd import (
    POINTS,
    load_outputs,
    store_cotangents,
    store_inputs,
    transform_weights,
    untransform_gradient,
)

# A fold's bands are dealt into parts that each sum their own weight gradient. How many there are
# depends on shapes alone, so the order of the sums does not depend on the threads.
_MOST_PARTS, _FEWEST_PARTS = 32, 4
_PARTS_FLOATS = 2**21


class Upstream(NamedTuple):
    """What the gradient at a convolution's output is made from."""

    outputs: np.ndarray  # (F, B, C, X, Y, Z)
    positions: np.ndarray  # (F, B, C, X // 2, Y // 2, Z // 2)
    d_maxima: np.ndarray  # likewise
    d_sums: np.ndarray  # (F, B, C) float64
    d_squares: np.ndarray  # likewise


def gradients(x: np.ndarray, weight: np.ndarray, upstream: Upstream) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of ``x`` and ``weight``."""
    folds, channels, inputs = weight.shape[:3]
    layout, team = layout_of(x.shape), current_team()
    affordable = max(_FEWEST_PARTS, _PARTS_FLOATS // (POINTS * 9 * channels * inputs))
    parts = min(x.shape[1] * layout.bands, _MOST_PARTS, affordable)
    mirrored = transform_weights(weight[..., ::-1, ::-1, ::-1].swapaxes(1, 2))
    d_x, d_parts = empty(*x.shape), empty(folds * parts, POINTS, channels, 3, inputs, 3)
    scratch = scratch_for(layout, team.size, channels + TILE)
    _gradients(team, x, mirrored, layout, scratch, d_x, d_parts, *upstream)
    d_mirrored = untransform_gradient(d_parts.reshape(folds, parts, *d_parts.shape[1:]).sum(axis=1))
    return d_x, d_mirrored.transpose(0, 2, 4, 1, 3, 5)[..., ::-1, ::-1, ::-1].copy()


@kernel
def _gradients(
    team: Team,
    x: np.ndarray,
    mirrored: np.ndarray,
    layout: Layout,
    scratch: np.ndarray,
    d_x: np.ndarray,
    d_parts: np.ndarray,
    outputs: np.ndarray,
    positions: np.ndarray,
    d_maxima: np.ndarray,
    d_sums: np.ndarray,
    d_squares: np.ndarray,
) -> None:
    upstream = Upstream(outputs, positions, d_maxima, d_sums, d_squares)
    for_each(team, len(d_parts), _part_gradients, (x, mirrored, layout, scratch, d_x, d_parts, upstream))


@routine
def _part_gradients(
    part: int,
    thread: int,
    x: np.ndarray,
    mirrored: np.ndarray,
    layout: Layout,
    scratch: np.ndarray,
    d_x: np.ndarray,
    d_parts: np.ndarray,
    upstream: Upstream,
) -> None:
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
                _store_dx(at(scratch, (thread, channels + c)), d_x, band, start + c, layout)

        step = tile_size(inputs, GRADIENT_TILE)
        for start in range(0, inputs, step):
            tile = min(step, inputs - start)
            for c in range(tile):
                _transform_x(at(scratch, (thread, channels + c)), x, band, start + c, layout)
            add_weight_gradient(d_parts, part, work, source, start, tile, length, layout)


@inline
def _transform_dy(runs: Any, upstream: Upstream, band: Band, c: int, layout: Layout) -> None:
    clear_runs(runs, layout, 0, 1)
    offset = np.float32(upstream.d_sums[band.fold, band.scan, c])
    slope = np.float32(2 * upstream.d_squares[band.fold, band.scan, c])
    for row in range(band.rows + 2):
        y = band.y + row - 1
        for z in range(0, layout.pitch, WIDTH):
            store_inputs(
                runs + (1 + row * layout.pitch + z),
                layout.stride,
                _dy(upstream, offset, slope, band, c, band.x - 1, y, z),
                _dy(upstream, offset, slope, band, c, band.x, y, z),
                _dy(upstream, offset, slope, band, c, band.x + 1, y, z),
                _dy(upstream, offset, slope, band, c, band.x + 2, y, z),
                _dy(upstream, offset, slope, band, c, band.x + 3, y, z),
                _dy(upstream, offset, slope, band, c, band.x + 4, y, z),
            )
    end = 1 + (band.rows + 2) * layout.pitch
    clear_runs(runs, layout, end, end + WIDTH)


@inline
def _dy(upstream: Upstream, offset: float, slope: float, band: Band, c: int, x: int, y: int, z: int) -> Any:
    """A vector along Z of the gradient at the convolution's output, with zeros outside the volume."""
    size_x, size_y, size_z = upstream.outputs.shape[3:]
    if not (0 <= x < size_x and 0 <= y < size_y):
        return splat(0)
    outputs = load_first(at(upstream.outputs, (band.fold, band.scan, c, x, y)) + z, size_z - z)
    dy = where(first(size_z - z), fma(slope, outputs, offset), 0)
    if x // 2 == size_x // 2 or y // 2 == size_y // 2:
        return dy  # An odd edge belongs to no window.
    windows, count = (band.fold, band.scan, c, x // 2, y // 2), size_z // 2 - z // 2
    winners = load_twice(at(upstream.positions, windows) + z // 2, count)
    d_maxima = load_twice(at(upstream.d_maxima, windows) + z // 2, count)
    z_parity = fma(-2, floor(counting_from(0) * 0.5), counting_from(0))
    return where(winners == z_parity + (x % 2 * 4 + y % 2 * 2), dy + d_maxima, dy)


@inline
def _store_dx(runs: Any, d_x: np.ndarray, band: Band, c: int, layout: Layout) -> None:
    for row in range(band.rows):
        for z in range(0, layout.shape[2], WIDTH):
            store_planes(d_x, band, c, row, z, load_outputs(runs + (row * layout.pitch + z), layout.stride))


@inline
def _transform_x(runs: Any, x: np.ndarray, band: Band, c: int, layout: Layout) -> None:
    for row in range(band.rows):
        y = band.y + row
        for z in range(0, layout.pitch, WIDTH):
            store_cotangents(
                runs + (row * layout.pitch + z),
                layout.stride,
                load_padded(x, band, c, band.x, y, z),
                load_padded(x, band, c, band.x + 1, y, z),
                load_padded(x, band, c, band.x + 2, y, z),
                load_padded(x, band, c, band.x + 3, y, z),
            )
    clear_runs(runs, layout, band.rows * layout.pitch, band.rows * layout.pitch + 1)
