"""The two inner loops that do nearly all the arithmetic, each on a tile of channels held in registers.

A source run starts with a zero and the row above the band, so the window of output ``i`` starts at ``i``.
"""

import numpy as np

from adtune.kernels.cpu.bands import Layout
from adtune.kernels.cpu.compiling import inline, routine, with_constant
from adtune.kernels.cpu.host import REGISTERS, WIDTH
from adtune.kernels.cpu.pointers import Pointer, at, load, load_first, store, store_first
from adtune.kernels.cpu.vector import evens, fma, odds, registers, splat
from adtune.kernels.cpu.winograd import POINTS

# A tile's channel takes two registers in `correlate` and three in `add_weight_gradient`.
TILE = min(12, (REGISTERS - 4) // 2)
GRADIENT_TILE = (REGISTERS - 4) // 3

_FOLDINGS = WIDTH.bit_length() - 1


@inline
def tile_size(channels: int, largest: int) -> int:
    """The size that covers ``channels`` in the fewest tiles, as evenly as it can."""
    tiles = (channels + largest - 1) // largest
    return (channels + tiles - 1) // tiles


@routine
def correlate(
    target: Pointer,
    source: Pointer,
    weights: np.ndarray,
    fold: int,
    first: int,
    tile: int,
    length: int,
    layout: Layout,
) -> None:
    """``target[o, p, i] = sum(weights[fold, p, c, 3 j + k, first + o] * source[c, p, i + j pitch + k])``.

    The sum is over channels ``c`` and taps ``j, k``; ``o < tile``, ``i < length`` and ``p`` is a point.
    """
    inputs, _, outputs = weights.shape[2:]
    for point in range(POINTS):
        run = point * layout.stride
        taps = at(weights, (fold, point)) + first
        with_constant(
            _correlate_point, tile, TILE, target + run, source + run, taps, inputs, outputs, length, layout
        )


@routine
def _correlate_point(
    tile: int,
    target: Pointer,
    source: Pointer,
    weights: Pointer,
    inputs: int,
    outputs: int,
    length: int,
    layout: Layout,
) -> None:
    left, right = registers(TILE), registers(TILE)
    channel = POINTS * layout.stride
    for i in range(0, length, 2 * WIDTH):
        for o in range(tile):
            left[o] = right[o] = splat(0)
        tap = weights
        for c in range(inputs):
            for j in range(3):
                row = source + (c * channel + j * layout.pitch + i)
                for k in range(3):
                    left_values, right_values = load(row + k), load(row + (k + WIDTH))
                    for o in range(tile):
                        weight = splat(tap[o])
                        left[o] = fma(weight, left_values, left[o])
                        right[o] = fma(weight, right_values, right[o])
                    tap = tap + outputs
        for o in range(tile):
            store(target + (o * channel + i), left[o])
            store(target + (o * channel + i + WIDTH), right[o])


@routine
def add_weight_gradient(
    gradient: np.ndarray,
    part: int,
    cotangent: Pointer,
    source: Pointer,
    first: int,
    tile: int,
    length: int,
    layout: Layout,
) -> None:
    """``gradient[part, p, c, j, first + o, k] += sum(cotangent[o, p, i] * source[c, p, i + j pitch + k])``.

    The sum is over ``i < length``; the letters are those of ``correlate``.
    """
    channel = POINTS * layout.stride
    for point in range(POINTS):
        runs = cotangent + point * layout.stride
        for c in range(gradient.shape[2]):
            for j in range(3):
                row = source + ((c * POINTS + point) * layout.stride + j * layout.pitch)
                sums = at(gradient, (part, point, c, j, first))
                with_constant(add_lagged_products, tile, GRADIENT_TILE, 3, sums, runs, channel, row, length)


@routine
def add_lagged_products(
    tile: int, lags: int, sums: Pointer, runs: Pointer, stride: int, row: Pointer, length: int
) -> None:
    """``sums[lags o + k] += sum(runs[o stride + i] * row[i + k])`` over whole vectors of ``i < length``.

    ``o < tile`` and ``k < lags``, which are both constants.
    """
    lanes, lagged = registers(REGISTERS), registers(lags)
    for n in range(REGISTERS):
        lanes[n] = splat(0)
    for i in range(0, length, WIDTH):
        for k in range(lags):
            lagged[k] = load(row + (i + k))
        for o in range(tile):
            values = load(runs + (o * stride + i))
            for k in range(lags):
                lanes[lags * o + k] = fma(values, lagged[k], lanes[lags * o + k])
    # Adding neighbouring lanes packs two vectors into one, until each sum has a single lane.
    for folding in range(1, _FOLDINGS + 1):
        for n in range(REGISTERS >> folding):
            lanes[n] = evens(lanes[2 * n], lanes[2 * n + 1]) + odds(lanes[2 * n], lanes[2 * n + 1])
    for n in range(0, lags * tile, WIDTH):
        count = lags * tile - n
        store_first(sums + n, count, load_first(sums + n, count) + lanes[n // WIDTH])
