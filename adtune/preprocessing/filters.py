"""The papers' four smoothing filters. Edges are replicated."""

import numpy as np
from scipy import ndimage

from adtune.preprocessing.median import median_of_27
from adtune.settings import Filter


def apply_filter(volume: np.ndarray, spec: Filter) -> np.ndarray:
    """Filter one (X, Y, Z) scan, giving float32."""
    volume = np.asarray(volume, dtype=np.float32)
    if spec.filter == "box":
        return ndimage.uniform_filter(volume, spec.filter_size, mode="nearest")
    if spec.filter == "median" and spec.filter_size == 3:
        return median_of_27(volume)
    if spec.filter == "median":
        return ndimage.median_filter(volume, spec.filter_size, mode="nearest")
    for sigma in _sigmas(spec):
        volume = ndimage.gaussian_filter(volume, sigma, radius=spec.filter_size // 2, mode="nearest")
    return volume


def filter_name(spec: Filter) -> str:
    """A file name that holds just the settings that have an effect."""
    if spec.filter == "none":
        return "none"
    return "-".join(str(part) for part in (spec.filter, spec.filter_size, *_sigmas(spec)))


def _sigmas(spec: Filter) -> tuple[float, ...]:
    passes = {"gaussian": (spec.sigma,), "modified_gaussian": (spec.sigma, spec.second_sigma)}
    return passes.get(spec.filter, ())
