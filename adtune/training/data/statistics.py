"""What each fold's training scans look like, voxel by voxel. Nothing here needs torch."""

from dataclasses import dataclass

import numpy as np

_SMOOTHING = 0.03  # A Gaussian's sigma as a share of the longest edge: about 6 mm of a brain
_SPREAD_FLOOR = 0.1  # Of the typical spread, so that voxels that hardly vary do not stand out


@dataclass(frozen=True)
class Statistics:
    """Each of the F rows comes from the scans that its fold trains on, and from no others.

    ``contrast`` is how far the classes' mean images lie apart, in standard deviations, smoothed.
    """

    mean: np.ndarray  # (F, X, Y, Z) float32
    level: np.ndarray  # (F,) the mean of all voxels
    about_mean: np.ndarray  # (F,) the variance about the mean image,
    about_level: np.ndarray  # (F,) and about the level
    contrast: np.ndarray  # (F, X, Y, Z) float32


def statistics_of(scans: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> Statistics:
    """One pass over ``scans`` (N, X, Y, Z), in float64. ``folds`` (N,) holds each scan out."""
    counts = np.zeros((folds.max() + 1, labels.max() + 1))
    sums = np.zeros((*counts.shape, *scans.shape[1:]))
    squares = np.zeros((len(counts), *scans.shape[1:]))
    precise = np.empty(scans.shape[1:])
    for scan, fold, label in zip(scans, folds, labels, strict=True):
        precise[...] = scan
        counts[fold, label] += 1
        sums[fold, label] += precise
        squares[fold] += np.square(precise, out=precise)
    rows = (
        _row(*(_without(totals, fold) for totals in (counts, sums, squares))) for fold in range(len(counts))
    )
    return Statistics(*map(np.stack, zip(*rows, strict=True)))


def _without(totals: np.ndarray, fold: int) -> np.ndarray:
    """Added up afresh: taken from a grand total, the held-out scans would leave their rounding."""
    rest = np.zeros_like(totals[0])
    for other in np.delete(np.arange(len(totals)), fold):
        rest += totals[other]
    return rest


def _row(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, ...]:
    from scipy import ndimage  # Workers are sent the statistics, and start sooner without it.

    mean = sums.sum(0) / counts.sum()
    variance = np.maximum(squares / counts.sum() - mean**2, 0)
    spread = np.sqrt(variance) + _SPREAD_FLOOR * np.sqrt(variance.mean()) + 1e-12
    deviations = [
        ndimage.gaussian_filter(((total / count - mean) / spread).astype("f4"), _SMOOTHING * max(mean.shape))
        for total, count in zip(sums, counts, strict=True)
        if count
    ]
    about_mean = variance.mean()
    return mean.astype("f4"), mean.mean(), about_mean, about_mean + mean.var(), np.std(deviations, axis=0)
