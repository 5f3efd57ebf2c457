"""A convolution and its 2x2x2 max pool, band by band."""

from typing import Any, NamedTuple

import numpy as np

from adtune.kernels.cpu.bands import Band, Layout, band_at, layout_of, load_padded, scratch_for
from adtune.kernels.cpu.compiling import inline, kernel, routine
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import at, store_first
from adtune.kernels.cpu.products import TILE, correlate, tile_size
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import (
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
from adtune.kernels.cpu.winograd import PLANES, POINTS, load_outputs, store_inputs, transform_weights


class Convolved(NamedTuple):
    """The results of a forward pass. One that was not asked for has no folds."""

    maxima: np.ndarray  # (F, B, C, X // 2, Y // 2, Z // 2)
    positions: np.ndarray  # likewise, uint8: 4 x + 2 y + z of the maximum within its window
    moments: np.ndarray  # (F, B, C, 2, bands) float64: each band's sum and sum of squares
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
        empty(folds if training else 0, batch, channels, 2, layout.bands, dtype=np.float64),
        empty(folds if keep_outputs else 0, batch, channels, *shape),
    )
    scratch = scratch_for(layout, team.size, inputs + TILE)
    _convolve(team, x, transform_weights(weight), layout, scratch, *result)
    return result


@kernel
def _convolve(
    team: Team,
    x: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    scratch: np.ndarray,
    maxima: np.ndarray,
    positions: np.ndarray,
    moments: np.ndarray,
    outputs: np.ndarray,
) -> None:
    result = Convolved(maxima, positions, moments, outputs)
    for_each(
        team, x.shape[0] * x.shape[1] * layout.bands, _convolve_band, (x, weights, layout, scratch, result)
    )


@routine
def _convolve_band(
    task: int,
    thread: int,
    x: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    scratch: np.ndarray,
    result: Convolved,
) -> None:
    batch, inputs, channels = x.shape[1], x.shape[2], weights.shape[4]
    scan, number = divmod(task, layout.bands)
    band = band_at(layout, scan // batch, scan % batch, number)
    for c in range(inputs):
        _transform_input(at(scratch, (thread, c)), x, band, c, layout)
    source, products = at(scratch, (thread, 0)), at(scratch, (thread, inputs))
    step = tile_size(channels, TILE)
    for start in range(0, channels, step):
        tile = min(step, channels - start)
        correlate(products, source, weights, band.fold, start, tile, band.rows * layout.pitch, layout)
        for c in range(tile):
            _pool(at(scratch, (thread, inputs + c)), band, number, start + c, layout, result)


@inline
def _transform_input(runs: Any, x: np.ndarray, band: Band, c: int, layout: Layout) -> None:
    for point in range(POINTS):
        runs[point * layout.stride] = 0
    for row in range(band.rows + 2):
        y = band.y + row - 1
        for z in range(0, layout.pitch, WIDTH):
            store_inputs(
                runs + (1 + row * layout.pitch + z),
                layout.stride,
                load_padded(x, band, c, band.x - 1, y, z),
                load_padded(x, band, c, band.x, y, z),
                load_padded(x, band, c, band.x + 1, y, z),
                load_padded(x, band, c, band.x + 2, y, z),
                load_padded(x, band, c, band.x + 3, y, z),
                load_padded(x, band, c, band.x + 4, y, z),
            )


@inline
def _pool(runs: Any, band: Band, number: int, c: int, layout: Layout, result: Convolved) -> None:
    """Finish one channel of a band: two rows of four planes at a time, which is two rows of windows."""
    size_z = layout.shape[2]
    training, keep_outputs = len(result.positions) > 0, len(result.outputs) > 0
    # Sums are taken about one of the values, or the variance of a bright, flat scan would cancel.
    pivot = first_lane(load_outputs(runs, layout.stride)[0])
    sums = squares = splat(0)
    for row in range(0, band.rows, 2):
        paired = row + 1 < band.rows
        for z in range(0, size_z, WIDTH):
            near = load_outputs(runs + (row * layout.pitch + z), layout.stride)
            far = load_outputs(runs + ((row + 1) * layout.pitch + z), layout.stride)
            if training:
                sums, squares = _add_moments(sums, squares, near, pivot, band.planes, size_z - z)
                if paired:
                    sums, squares = _add_moments(sums, squares, far, pivot, band.planes, size_z - z)
            if keep_outputs:
                store_planes(result.outputs, band, c, row, z, near)
                if paired:
                    store_planes(result.outputs, band, c, row + 1, z, far)
            if paired:
                maxima, positions = _window_maxima(near, far)
                _store_windows(result.maxima, band, c, row, z, maxima)
                if training:
                    _store_windows(result.positions, band, c, row, z, positions)
    if training:
        shift = np.float64(pivot) * (band.planes * band.rows * size_z)
        result.moments[band.fold, band.scan, c, 0, number] = total(sums) + shift
        result.moments[band.fold, band.scan, c, 1, number] = total(squares) + pivot * (
            2 * total(sums) + shift
        )


@inline
def _add_moments(
    sums: Any, squares: Any, values: Any, pivot: float, planes: int, count: int
) -> tuple[Any, Any]:
    row_sums = values[0] - pivot
    row_squares = row_sums * row_sums
    for plane in range(1, PLANES):
        if plane < planes:
            deviation = values[plane] - pivot
            row_sums += deviation
            row_squares = fma(deviation, deviation, row_squares)
    return where(first(count), sums + row_sums, sums), where(first(count), squares + row_squares, squares)


@inline
def _window_maxima(near: Any, far: Any) -> tuple[Any, Any]:
    """Maxima and their positions: the first two planes' in the lower lanes, the others' in the upper."""
    low, low_at = _larger(_larger((near[0], 0), (far[0], 2)), _larger((near[1], 4), (far[1], 6)))
    high, high_at = _larger(_larger((near[2], 0), (far[2], 2)), _larger((near[3], 4), (far[3], 6)))
    return _larger((evens(low, high), evens(low_at, high_at)), (odds(low, high), odds(low_at, high_at) + 1))


@inline
def _larger(earlier: Any, later: Any) -> tuple[Any, Any]:
    """Of two (values, positions): the earlier in a tie, and the later if either is NaN.

    A NaN in the input always reaches the last output of some window, and so reaches a maximum.
    """
    stays = later[0] <= earlier[0]
    return where(stays, earlier[0], later[0]), where(stays, earlier[1], later[1])


@inline
def _store_windows(pooled: np.ndarray, band: Band, c: int, row: int, z: int, values: Any) -> None:
    x, y, count = band.x // 2, (band.y + row) // 2, pooled.shape[5] - z // 2
    if band.planes >= 2:
        store_first(at(pooled, (band.fold, band.scan, c, x, y)) + z // 2, count, lower_half(values))
    if band.planes == PLANES:
        store_first(at(pooled, (band.fold, band.scan, c, x + 1, y)) + z // 2, count, upper_half(values))


@inline
def store_planes(volumes: np.ndarray, band: Band, c: int, row: int, z: int, values: Any) -> None:
    """Write a vector for each of a band's planes into (F, B, C, X, Y, Z) volumes."""
    for plane in range(PLANES):
        if plane < band.planes:
            target = at(volumes, (band.fold, band.scan, c, band.x + plane, band.y + row))
            store_first(target + z, volumes.shape[5] - z, values[plane])
