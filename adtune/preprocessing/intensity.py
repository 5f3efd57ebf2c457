"""Scaling a scan's intensity, so that injected dose and scanner gain cannot matter."""

import numpy as np

from adtune.errors import InputError


def foreground(volume: np.ndarray) -> np.ndarray:
    """The voxels brighter than an eighth of the mean, which is how SPM finds a head without an atlas."""
    return volume > volume.mean(dtype=np.float64) / 8


def scale_intensity(volume: np.ndarray, region: np.ndarray) -> np.ndarray:
    """``volume`` over its mean in ``region``, a boolean mask of the same shape.

    Exact zeros were masked out or never scanned, so they do not count towards the mean.
    """
    measured = volume[region & (volume != 0)]
    mean = measured.mean(dtype=np.float64) if measured.size else 0.0
    if mean <= 0:
        raise InputError("it has no signal in the region that its intensity is scaled by")
    return volume / np.float32(mean)
