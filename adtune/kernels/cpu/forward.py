"""A convolution and its 2x2x2 max pool, band by band."""

from typing import Any, NamedTuple

import numpy as np

from adtune.kernels.cpu.bands import (
    Band,
    Layout,
    band_at,
    layout_of,
    scratch_for,
    transform_inputs,
)
from adtune.kernels.cpu.compiling import inline, kernel, routine
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import Pointer, at
from adtune.kernels.cpu.products import TILE, correlate, tile_size
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import (
    Vector,
    evens,
    first,
    first_lane,
    fma,
    lower_half,
    odds,
    splat,
    total,
    upper_half,
    where,
)
from adtune.kernels.cpu.views import View, read, view_of, write
from adtune.kernels.cpu.weights import transform_weights
from adtune.kernels.cpu.winograd import PLANES, Planes, load_outputs


class Convolved(NamedTuple):
    """The results of a forward pass. One that was not asked for has no folds."""

    maxima: np.ndarray  # (F, B, C, X // 2, Y // 2, Z // 2)
    positions: np.ndarray  # likewise, uint8: 4 x + 2 y + z of the maximum within its window
    moments: np.ndarray  # (2, F, B, C, bands) float64: each band's sum and sum of squares
    outputs: np.ndarray  # (F, B, C, X, Y, Z)


def convolve(x: np.ndarray, weight: np.ndarray, *, training: bool, keep_outputs: bool) -> Convolved:
    """Positions and moments are for ``training`` only."""
    folds, batch, inputs, *shape = x.shape
    channels = weight.shape[1]
    pooled = [size // 2 for size in shape]
    layout, team = layout_of(x.shape), current_team()
    result = Convolved(
        empty(folds, batch, channels, *pooled),
        empty(folds if training else 0, batch, channels, *pooled, dtype=np.uint8),
        empty(2, folds if training else 0, batch, channels, layout.bands, dtype=np.float64),
        empty(folds if keep_outputs else 0, batch, channels, *shape),
    )
    scratch = scratch_for(layout, team.size, inputs + TILE)
    _convolve(team, x, transform_weights(weight, mirrored=False), layout, scratch, result)
    return result


@kernel
def _convolve(
    team: Team, x: np.ndarray, weights: np.ndarray, layout: Layout, scratch: np.ndarray, result: Convolved
) -> None:
    slabs = x.shape[0] * x.shape[1] * layout.bands // layout.across
    for_each(team, slabs, _convolve_slab, (x, weights, layout, scratch, result))


@routine
def _convolve_slab(
    task: int,
    thread: int,
    x: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    scratch: np.ndarray,
    result: Convolved,
) -> None:
    """The bands that share four planes."""
    batch, inputs, channels = x.shape[1], x.shape[2], weights.shape[4]
    source, products = at(scratch, (thread, 0)), at(scratch, (thread, inputs))
    scan, first_band = divmod(task * layout.across, layout.bands)
    for number in range(first_band, first_band + layout.across):
        band = band_at(layout, scan // batch, scan % batch, number)
        for c in range(inputs):
            _transform_x(at(scratch, (thread, c)), view_of(x, band, c), band.rows, layout)
        step = tile_size(channels, TILE)
        for start in range(0, channels, step):
            tile = min(step, channels - start)
            correlate(products, source, weights, band.fold, start, tile, band.rows * layout.pitch, layout)
            for c in range(start, start + tile):
                _finish(at(scratch, (thread, inputs + c - start)), band, number, c, layout, result)


@routine
def _transform_x(runs: Pointer, x: View, rows: int, layout: Layout) -> None:
    transform_inputs(runs, read, x, rows, layout)


@inline
def _finish(runs: Pointer, band: Band, number: int, c: int, layout: Layout, result: Convolved) -> None:
    """Turn one channel's products into the results that were asked for."""
    maxima, positions = (
        view_of(result.maxima, band, c, shrink=2),
        view_of(result.positions, band, c, shrink=2),
    )
    if len(result.positions):
        sums, squares = _pool_and_measure(runs, maxima, positions, band, layout)
        result.moments[0, band.fold, band.scan, c, number] = sums
        result.moments[1, band.fold, band.scan, c, number] = squares
    else:
        _pool(runs, maxima, band, layout)
    if len(result.outputs):
        write_outputs(runs, view_of(result.outputs, band, c), band.rows, layout)


@routine
def write_outputs(runs: Pointer, outputs: View, rows: int, layout: Layout) -> None:
    for row in range(rows):
        for z in range(0, layout.shape[2], WIDTH):
            planes = load_outputs(runs + (row * layout.pitch + z), layout.stride)
            for plane in range(PLANES):
                write(outputs, plane, row, z, planes[plane])


@routine
def _pool(runs: Pointer, maxima: View, band: Band, layout: Layout) -> None:
    for row in range(band.rows // 2):
        for z in range(0, maxima.shape[2], WIDTH // 2):
            near, far = _two_rows(runs, row, z, layout)
            _write_windows(maxima, row, z, _window_maxima(near, far)[0])


@routine
def _pool_and_measure(
    runs: Pointer, maxima: View, positions: View, band: Band, layout: Layout
) -> tuple[float, float]:
    """Gives the sum and the sum of squares of the band's outputs."""
    size_z = layout.shape[2]
    # Sums are taken about one of the values, or the variance of a bright, flat scan would cancel.
    pivot = first_lane(load_outputs(runs, layout.stride)[0])
    sums = squares = splat(0)
    for row in range((band.rows + 1) // 2):
        for z in range(0, (size_z + 1) // 2, WIDTH // 2):
            near, far = _two_rows(runs, row, z, layout)
            sums, squares = _add_moments(sums, squares, near, pivot, band.planes, size_z - 2 * z)
            if 2 * row + 1 < band.rows:
                sums, squares = _add_moments(sums, squares, far, pivot, band.planes, size_z - 2 * z)
                largest, position = _window_maxima(near, far)
                _write_windows(maxima, row, z, largest)
                _write_windows(positions, row, z, position)
    shift = np.float64(pivot) * (band.planes * band.rows * size_z)
    return total(sums) + shift, total(squares) + pivot * (2 * total(sums) + shift)


@inline
def _two_rows(runs: Pointer, row: int, z: int, layout: Layout) -> tuple[Planes, Planes]:
    """The outputs under a row of windows from ``z`` on: in each of two rows, four planes."""
    near = runs + 2 * (row * layout.pitch + z)
    return load_outputs(near, layout.stride), load_outputs(near + layout.pitch, layout.stride)


@inline
def _add_moments(
    sums: Vector, squares: Vector, values: Planes, pivot: float, planes: int, count: int
) -> tuple[Vector, Vector]:
    row_sums = values[0] - pivot
    row_squares = row_sums * row_sums
    for plane in range(1, PLANES):
        if plane < planes:
            deviation = values[plane] - pivot
            row_sums += deviation
            row_squares = fma(deviation, deviation, row_squares)
    return where(first(count), sums + row_sums, sums), where(first(count), squares + row_squares, squares)


@inline
def _window_maxima(near: Planes, far: Planes) -> tuple[Vector, Vector]:
    """Maxima and their positions: the first two planes' in the lower lanes, the others' in the upper."""
    low, low_at = _larger(_larger((near[0], 0), (far[0], 2)), _larger((near[1], 4), (far[1], 6)))
    high, high_at = _larger(_larger((near[2], 0), (far[2], 2)), _larger((near[3], 4), (far[3], 6)))
    return _larger((evens(low, high), evens(low_at, high_at)), (odds(low, high), odds(low_at, high_at) + 1))


@inline
def _larger(earlier: Any, later: Any) -> tuple[Vector, Vector]:
    """Of two (values, positions): the earlier in a tie, and the later if either is NaN.

    A NaN in the input always reaches the last output of some window, and so reaches a maximum.
    """
    stays = later[0] <= earlier[0]
    return where(stays, earlier[0], later[0]), where(stays, earlier[1], later[1])


@inline
def _write_windows(pooled: View, row: int, z: int, values: Vector) -> None:
    write(pooled, 0, row, z, lower_half(values))
    write(pooled, 1, row, z, upper_half(values))
