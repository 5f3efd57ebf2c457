"""How well a scan lines up with a reference, checked in about a millisecond from thumbnails."""

from dataclasses import dataclass

import numpy as np

from adtune.cohorts.spatial.grids import Grid

_THUMBNAIL_VOXEL_MM = 8
_THUMBNAIL_SIZES = (12, 32)
_LEAST_BRAIN_RADIUS_MM = 45


@dataclass(frozen=True)
class Similarity:
    """``offset_mm`` is how far the best affine correction would move the brain; it understates large moves.

    ``missing`` is the share of the reference's brain where the scan has next to no signal.
    """

    correlation: float
    offset_mm: float
    missing: float


def _block_shape(grid: Grid) -> np.ndarray:
    fewest, most = _THUMBNAIL_SIZES
    shape = np.array(grid.shape)
    blocks = np.clip(np.round(_THUMBNAIL_VOXEL_MM / grid.voxel_mm), shape // most, shape // fewest)
    return np.maximum(blocks, 1).astype(int)


def thumbnail(volume: np.ndarray, grid: Grid) -> np.ndarray:
    """The means of blocks about 8 mm wide. A volume too small for blocks is blurred, to calm its noise."""
    blocks = _block_shape(grid)
    if blocks.max() == 1 and grid.voxel_mm.max() < _THUMBNAIL_VOXEL_MM / 1.5:
        return _soften(volume)
    for axis, block in enumerate(blocks):
        rows = np.moveaxis(volume, axis, 0)
        whole = len(rows) // block
        grouped = rows[: whole * block].reshape(whole, block, *rows.shape[1:])
        volume = np.moveaxis(grouped.mean(axis=1), 0, axis)
    return volume


class Reference:
    """A thumbnail that others on the same grid are compared with."""

    def __init__(self, picture: np.ndarray, grid: Grid) -> None:
        self._picture = picture / np.abs(picture).max()
        self._brain = self._picture > 0.5 * np.percentile(self._picture, 95)
        spacing = grid.voxel_mm * _block_shape(grid)
        positions = np.indices(picture.shape).reshape(3, -1).T * spacing
        self._positions = np.column_stack([positions - positions.mean(axis=0), np.ones(len(positions))])

        # A header may understate the voxel size, as an identity affine does. Offsets are checked as if the
        # brain were life-sized, but being a voxel off on every axis is no worse than 4 mm.
        inside = positions[self._brain.ravel()]
        radius = np.linalg.norm(inside - inside.mean(axis=0), axis=1).mean()
        diagonal = float(np.linalg.norm(grid.voxel_mm))
        self._magnification = max(1, min(_LEAST_BRAIN_RADIUS_MM / (radius or 1), 4 / diagonal))

        # To first order, a moved copy is the reference plus its gradient times the move. The other terms
        # absorb differences in gain, background and sharpness.
        smooth = _soften(self._picture)
        moves = [slope.reshape(-1, 1) * self._positions for slope in np.gradient(smooth, *spacing)]
        terms = np.column_stack(
            [smooth.ravel(), (smooth - _soften(smooth)).ravel(), np.ones(smooth.size), *moves]
        )
        self._solver = np.linalg.pinv(terms)[-12:]
        # The gain is fitted by itself, because on a coarse grid a change of size can stand in for it.
        centred = (smooth - smooth.mean()).ravel()
        self._gain_solver = centred / (centred @ centred)

    def compare(self, picture: np.ndarray) -> Similarity:
        if np.ptp(picture) == 0:
            return Similarity(correlation=0.0, offset_mm=np.inf, missing=1.0)
        correlation = np.corrcoef(picture.ravel(), self._picture.ravel())[0, 1]
        smooth = _soften(picture).ravel()
        gain, move = self._gain_solver @ smooth, self._solver @ smooth
        shifts = self._positions[self._brain.ravel()] @ np.reshape(move, (3, 4)).T
        offset = self._magnification * np.linalg.norm(shifts, axis=1).mean() / gain if gain > 0 else np.inf
        inside = picture[self._brain]
        missing = np.mean(inside <= 0.1 * np.percentile(inside, 90))
        return Similarity(float(correlation), float(offset), float(missing))


def _soften(picture: np.ndarray) -> np.ndarray:
    """A binomial blur of three voxels along each axis."""
    for axis in range(3):
        rows = np.moveaxis(picture, axis, 0)
        padded = np.concatenate([rows[:1], rows, rows[-1:]])
        picture = np.moveaxis((padded[:-2] + 2 * rows + padded[2:]) / 4, 0, axis)
    return picture
