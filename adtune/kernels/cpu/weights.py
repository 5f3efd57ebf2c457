"""Weights into the form that the inner loops read, and their gradients back out of it."""

import numpy as np

from adtune.kernels.cpu.compiling import kernel, routine
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import at
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.winograd import POINTS, G


def transform_weights(weight: np.ndarray, *, mirrored: bool) -> np.ndarray:
    """``G w``: from (F, C, C_in, 3, 3, 3) to (F, POINTS, inputs, 9, outputs).

    The ``mirrored`` convolution reverses the taps, and goes from C channels to C_in.
    """
    folds, outputs, inputs = weight.shape[:3]
    if mirrored:
        outputs, inputs = inputs, outputs
    result = empty(folds, POINTS, inputs, 9, outputs)
    _transform(current_team(), weight, mirrored, result)
    return result


def gradient_from_parts(parts: np.ndarray) -> np.ndarray:
    """From the mirrored, transformed (F, parts, POINTS, C, 3, C_in, 3) to (F, C, C_in, 3, 3, 3).

    The parts are overwritten.
    """
    folds, _, _, channels, _, inputs, _ = parts.shape
    result = empty(folds, channels, inputs, 3, 3, 3)
    _untransform(current_team(), parts, result)
    return result


@kernel
def _transform(team: Team, weight: np.ndarray, mirrored: bool, result: np.ndarray) -> None:
    for_each(team, len(result) * result.shape[2], _transform_input, (weight, mirrored, result))


@routine
def _transform_input(task: int, _: int, weight: np.ndarray, mirrored: bool, result: np.ndarray) -> None:
    fold, c = divmod(task, result.shape[2])
    step = -1 if mirrored else 1
    for o in range(result.shape[4]):
        taps = at(weight, (fold, c, o)) + 26 if mirrored else at(weight, (fold, o, c))
        for tap in range(9):
            w0, w1, w2 = taps[step * tap], taps[step * (tap + 9)], taps[step * (tap + 18)]
            for p in range(POINTS):
                at(result, (fold, p, c, tap))[o] = G[p, 0] * w0 + G[p, 1] * w1 + G[p, 2] * w2


@kernel
def _untransform(team: Team, parts: np.ndarray, result: np.ndarray) -> None:
    for_each(team, len(result) * result.shape[1], _untransform_channel, (parts, result))


@routine
def _untransform_channel(task: int, _: int, parts: np.ndarray, result: np.ndarray) -> None:
    fold, c = divmod(task, result.shape[1])
    inputs = result.shape[2]
    for part in range(1, parts.shape[1]):
        for p in range(POINTS):
            sums, terms = at(parts, (fold, 0, p, c)), at(parts, (fold, part, p, c))
            for n in range(9 * inputs):
                sums[n] += terms[n]
    for o in range(inputs):
        for tap in range(9):
            g0 = g1 = g2 = 0.0
            for p in range(POINTS):
                value = at(parts, (fold, 0, p, c, tap // 3, o))[tap % 3]
                g0, g1, g2 = g0 + G[p, 0] * value, g1 + G[p, 1] * value, g2 + G[p, 2] * value
            taps = at(result, (fold, c, o))
            taps[26 - tap], taps[17 - tap], taps[8 - tap] = g0, g1, g2
