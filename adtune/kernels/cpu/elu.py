"""``elu(x * scale + shift)`` and its gradients. A task is one channel of one scan."""

from typing import NamedTuple

import numpy as np

from adtune.kernels.cpu.compiling import inline, kernel, routine
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import at, load_first, store_first, stream
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import Vector, at_least, at_most, floor, fma, power_of_two, splat, total, where

_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4  # The first has few digits, so its multiples are exact.
_SATURATED = -60.0  # The slope is 1e-26 here: nothing to a gradient, and still far from denormal.
_CHUNK = 1024  # values that are summed in float32


class Affine(NamedTuple):
    """The arguments, or their gradients."""

    x: np.ndarray  # (channels, voxels)
    scale: np.ndarray  # (channels, 1)
    shift: np.ndarray  # likewise


def activate(arguments: Affine) -> np.ndarray:
    result = empty(*arguments.x.shape)
    _activate(current_team(), arguments, result)
    return result


def gradients(arguments: Affine, d_result: np.ndarray) -> Affine:
    d_arguments = Affine(*(empty(*each.shape) for each in arguments))
    _gradients(current_team(), arguments, d_result, d_arguments)
    return d_arguments


@kernel
def _activate(team: Team, arguments: Affine, result: np.ndarray) -> None:
    for_each(team, len(result), _activate_channel, (arguments, result))


@routine
def _activate_channel(c: int, _: int, arguments: Affine, result: np.ndarray) -> None:
    x, factor, offset = arguments.x, arguments.scale[c, 0], arguments.shift[c, 0]
    voxels = x.shape[1]
    for i in range(0, voxels, WIDTH):
        u = fma(load_first(stream(at(x, (c,)) + i), voxels - i), factor, offset)
        power, fraction = _exponential(u)
        store_first(
            stream(at(result, (c,)) + i), voxels - i, where(u < 0, fma(power, fraction, power - 1), u)
        )


@kernel
def _gradients(team: Team, arguments: Affine, d_result: np.ndarray, d_arguments: Affine) -> None:
    for_each(team, len(d_result), _channel_gradients, (arguments, d_result, d_arguments))


@routine
def _channel_gradients(c: int, _: int, arguments: Affine, d_result: np.ndarray, d_arguments: Affine) -> None:
    x, factor, offset = arguments.x, arguments.scale[c, 0], arguments.shift[c, 0]
    d_x, d_scale, d_shift = d_arguments
    voxels = x.shape[1]
    scale_total = shift_total = 0.0
    for start in range(0, voxels, _CHUNK):
        scale_sums = shift_sums = splat(0)
        for i in range(start, min(start + _CHUNK, voxels), WIDTH):
            values = load_first(stream(at(x, (c,)) + i), voxels - i)
            power, fraction = _exponential(fma(values, factor, offset))
            d_u = load_first(stream(at(d_result, (c,)) + i), voxels - i) * fma(power, fraction, power)
            store_first(stream(at(d_x, (c,)) + i), voxels - i, d_u * factor)
            scale_sums = fma(d_u, values, scale_sums)
            shift_sums += d_u
        scale_total += total(scale_sums)
        shift_total += total(shift_sums)
    d_scale[c, 0], d_shift[c, 0] = scale_total, shift_total


@inline
def _exponential(u: Vector) -> tuple[Vector, Vector]:
    """``exp(min(u, 0))`` as ``power * (1 + fraction)``, a form that keeps ``exp - 1`` accurate near 0."""
    u = at_least(at_most(u, 0), _SATURATED)
    exponent = floor(fma(u, _LOG2_E, 0.5))
    r = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, u))
    series = fma(fma(fma(fma(fma(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24), r, 1 / 6), r, 1 / 2)
    return power_of_two(exponent), fma(series, r * r, r)
