"""Describing how a brain differs from its cohort's median, in a way that survives smoothing and a new pose.

A scan is smoothed and registered to the median. What the median, its gain and its sharpness explain is
subtracted. The residual is scaled to the same size everywhere, so that a lesion or a disease, which two
people can share, counts for no more than any other region. A descriptor is a random projection of that.

Exported models hold descriptors, so every constant here is part of their format.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from nibabel.affines import from_matvec

from adtune.cohorts.spatial.grids import FWHM_PER_SIGMA, Grid

LENGTH = 256
# A scan as it is, and with left and right swapped.
DESCRIPTOR_SHAPE = (2, LENGTH)
# More scans than these would hardly change the median.
MEDIAN_FROM = 64

_SMOOTHING_MM = 8.0
_VOXEL_MM = 4.0
_EDGE_VOXELS, _THIN_VOXELS = 3, 12
_BRAIN_LEVEL = 0.3
# Two people cannot be told apart by too few voxels, or if a tenth of the brain has next to no residual.
_FEWEST_VOXELS, _FEWEST_POINTS = 500, 100
_FAINTEST_RESIDUAL = 0.004
_REGION_MM = 20.0
_QUIETEST_REGION = 0.1
_FURTHER_SMOOTHING_MM = 10.0
_STEPS = (3, 12)
_CONVERGED_MM = 0.5
# A grid outside this range has a header that misstates its voxels, and is taken as the size of a head.
_PLAUSIBLE_MM, _HEAD_MM = (140, 400), 190


@dataclass(frozen=True, eq=False)
class MedianScan:
    """The median of a cohort's smoothed scans, on a grid of 4 mm."""

    volume: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, volumes: Iterable[np.ndarray], grid: Grid) -> "MedianScan":
        smoothed = [_smoothed(volume, grid) for volume in volumes]
        return cls(np.median([volume for volume, _ in smoothed], axis=0), smoothed[0][1])

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.volume.tobytes() + self.grid.affine.tobytes()).hexdigest()

    def describe(self, volume: np.ndarray, grid: Grid) -> np.ndarray:
        """DESCRIPTOR_SHAPE, of unit length. It is zero, and so matches nothing, if there is no residual."""
        if self._fit is None or volume.size < _FEWEST_VOXELS:
            return np.zeros(DESCRIPTOR_SHAPE, np.float32)
        smooth, own_grid = _smoothed(volume, grid)
        to_scan = np.linalg.solve(own_grid.affine, self.grid.affine)
        return np.stack([self._fit.descriptor(side, to_scan) for side in (smooth, smooth[::-1])])

    @cached_property
    def _fit(self) -> "_Fit | None":
        lattice = tuple(map(_lattice_along, self.grid.shape))
        brain = self.volume[lattice] > _BRAIN_LEVEL * np.percentile(self.volume, 95)
        return _Fit(self.volume, lattice, brain) if brain.sum() >= _FEWEST_POINTS else None


class _Fit:
    """Affine registration to the median by Gauss-Newton steps, with reweighted least squares."""

    def __init__(self, median: np.ndarray, lattice: tuple[slice, ...], brain: np.ndarray) -> None:
        from scipy import ndimage

        self._brain = brain
        self._points = np.indices(median.shape)[:, *lattice][:, brain]
        self._centre = _centre(median)
        centred = (self._points - self._points.mean(axis=1, keepdims=True)) / max(median.shape)
        self._moves = np.vstack([centred, np.ones(brain.sum())])

        def filtered(kernel: Sequence[float]) -> list[np.ndarray]:
            return [ndimage.correlate1d(median, kernel, a, mode="nearest")[lattice][brain] for a in range(3)]

        # To first order, a moved image is the image plus its slope times the move.
        slopes = filtered([1 / 12, -8 / 12, 0, 8 / 12, -1 / 12])
        pose = [slope * move for slope in slopes for move in self._moves]
        blurred = _multiply(median, [_blur(size, 1, _FURTHER_SMOOTHING_MM) for size in median.shape])
        sharpness = [*filtered([1, -2, 1]), (blurred - median)[lattice][brain]]
        self._median = median[lattice][brain]
        self._terms = np.column_stack([*pose, self._median, np.ones(brain.sum()), *sharpness])

        self._region = [_blur(size, lattice[a].step, _REGION_MM) for a, size in enumerate(brain.shape)]
        self._coverage = _multiply(brain.astype(np.float32), self._region)[brain]
        # NumPy promises never to change RandomState's stream.
        bits = np.random.RandomState(0).randint(2, size=(brain.size, LENGTH), dtype=np.int8)
        self._signs = (2 * bits[brain.ravel()] - 1).astype(np.float32)

    def descriptor(self, smooth: np.ndarray, to_scan: np.ndarray) -> np.ndarray:
        """``to_scan`` (4, 4) takes the median's voxels to those of ``smooth``, as far as headers tell."""
        nothing = np.zeros(LENGTH, np.float32)
        if not smooth.max() > max(smooth.min(), 0):
            return nothing
        turn = to_scan[:3, :3]
        shifts = to_scan[:3, 3], _centre(smooth) - turn @ self._centre
        starts = [turn @ self._points + shift[:, None] for shift in shifts]
        points = max(starts, key=lambda start: self._agreement(_sample(smooth, start)))
        weights = np.ones(len(self._median))
        fewest, most = _STEPS
        for step in range(1, most + 1):
            values = _sample(smooth, points)
            weighted = self._terms.T * weights
            fitted = np.linalg.lstsq(weighted @ self._terms, weighted @ values, rcond=1e-12)[0]
            residual, gain = values - self._terms @ fitted, fitted[12]
            variance = self._regional_mean(residual**2)
            if not (gain > 0 and np.median(variance) > 0):
                return nothing
            weights = 1 / (variance / np.median(variance) + _QUIETEST_REGION)
            move = fitted[:12].reshape(3, 4) @ self._moves / gain
            if step >= fewest and _VOXEL_MM * np.abs(move).max() < _CONVERGED_MM:
                break
            points = points - turn @ move
        if np.sqrt(np.percentile(variance, 10)) < _FAINTEST_RESIDUAL * gain * self._median.mean():
            return nothing
        projected = (residual * np.sqrt(weights)).astype(np.float32) @ self._signs
        return projected / np.linalg.norm(projected)

    def _agreement(self, values: np.ndarray) -> float:
        return float(np.corrcoef(values, self._median)[0, 1]) if np.ptp(values) else -1.0

    def _regional_mean(self, values: np.ndarray) -> np.ndarray:
        image = np.zeros(self._brain.shape, np.float32)
        image[self._brain] = values
        return _multiply(image, self._region)[self._brain] / self._coverage


def _lattice_along(size: int) -> slice:
    """Every second voxel, or each across a slab, and none so near an edge that a turn brings in zeros."""
    edge = min(_EDGE_VOXELS, (size - 1) // 2)
    return slice(edge, size - edge, 1 if size < _THIN_VOXELS else 2)


def _smoothed(volume: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """With a mean of 1, on voxels of 4 mm along the same axes and about the same centre."""
    longest = grid.extent_mm.max()
    voxel_mm = grid.voxel_mm * (1 if _PLAUSIBLE_MM[0] <= longest <= _PLAUSIBLE_MM[1] else _HEAD_MM / longest)
    steps = _VOXEL_MM / voxel_mm
    shape = np.maximum((grid.shape / steps + 1e-3).astype(int), 1)
    first = (np.array(grid.shape) - 1 - (shape - 1) * steps) / 2
    kernels = [
        _gaussians(first[a] + steps[a] * np.arange(shape[a]), grid.shape[a], _SMOOTHING_MM / voxel_mm[a])
        for a in range(3)
    ]
    smooth = _multiply(np.asarray(volume, np.float32), kernels)
    level = np.float32(np.abs(smooth).mean() or 1)
    return smooth / level, Grid(smooth.shape, grid.affine @ from_matvec(np.diag(steps), first))


def _gaussians(centres: np.ndarray, size: int, fwhm: float) -> np.ndarray:
    """(centres, size) weights, in voxels. They are wide enough to interpolate between coarse voxels."""
    weights = np.exp(-0.5 * ((centres[:, None] - np.arange(size)) / max(fwhm / FWHM_PER_SIGMA, 0.5)) ** 2)
    # Far tails would be denormal in float32, which is many times slower to multiply.
    weights[weights < 1e-6] = 0
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _blur(size: int, stride: int, fwhm_mm: float) -> np.ndarray:
    return _gaussians(np.arange(size), size, fwhm_mm / (stride * _VOXEL_MM))


def _multiply(volume: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Each axis by its matrix."""
    for matrix in matrices:
        volume = np.tensordot(volume, matrix, axes=(0, 1))
    return volume


def _centre(volume: np.ndarray) -> np.ndarray:
    """The centre of the voxels that are brighter than the mean."""
    bright = volume >= min(volume.mean(), volume.max())
    counts = [bright.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    return np.array([np.average(np.arange(len(count)), weights=count) for count in counts])


def _sample(volume: np.ndarray, points: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    return ndimage.map_coordinates(volume, points, order=1, mode="nearest")
