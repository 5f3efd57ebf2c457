"""Drawing the random changes that training samples undergo."""

from itertools import combinations

import numpy as np

from adtune.settings import Augmentation

_GEOMETRIC = {"zoom", "flip", "shift", "rotation"}


def random_warps(
    spec: Augmentation, count: int, axes: int, random: np.random.Generator, *, has_left_right: bool
) -> np.ndarray | None:
    """(count, axes, axes + 1) maps as ``Engine.draw`` takes them, or None if nothing moves.

    A flip swaps left and right, the first axis. Sagittal slices have no such axis and are not flipped.
    """
    chosen = _GEOMETRIC.intersection(spec.augmentation.split("+"))
    if not chosen:
        return None
    identity = np.tile(np.eye(axes), (count, 1, 1))
    linear, offset = identity.copy(), np.zeros((count, axes, 1))
    if "zoom" in chosen:
        linear /= 1 + random.uniform(-spec.zoom_range, spec.zoom_range, (count, 1, 1))
    if "flip" in chosen and has_left_right:
        linear[:, 0] *= random.choice([-1, 1], (count, 1))
    if "rotation" in chosen:
        for first, second in combinations(range(axes), 2):
            angle = np.radians(random.uniform(-spec.rotation_range, spec.rotation_range, count))
            turn = identity.copy()
            turn[:, first, first] = turn[:, second, second] = np.cos(angle)
            turn[:, first, second], turn[:, second, first] = -np.sin(angle), np.sin(angle)
            linear = turn @ linear
    if "shift" in chosen:
        offset = random.uniform(-spec.shift_range, spec.shift_range, offset.shape)
    return np.concatenate([linear, offset], axis=2).astype(np.float32)


def random_gains(spec: Augmentation, count: int, random: np.random.Generator) -> np.ndarray:
    reach = spec.intensity_range if "intensity" in spec.augmentation.split("+") else 0
    return (1 + random.uniform(-reach, reach, count)).astype(np.float32)
