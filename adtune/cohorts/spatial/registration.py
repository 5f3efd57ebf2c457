"""Affine registration of a scan to a template, with SimpleITK."""

from itertools import product
from typing import Any

import numpy as np
import SimpleITK
from nibabel.affines import apply_affine, from_matvec

from adtune.cohorts.spatial.grids import Grid, resample, upright_grid

_WORKING_VOXEL_MM = 3.0
_BRIGHT = 0.4
# Further than any brain reaches from its centre. Cropping there bounds the work for any field of view.
_REACH_MM = 135.0


def register(volume: np.ndarray, grid: Grid, template: np.ndarray, template_grid: Grid) -> np.ndarray:
    """The (4, 4) affine that takes the template's millimetres to the scan's."""
    # A few very hot voxels would otherwise decide the correlation.
    volume = np.clip(volume, 0, np.percentile(volume[volume > 0], 99.9))
    fixed, fixed_centre = _working_image(template, template_grid)
    moving, moving_centre = _working_image(*_field_of_view(volume, grid))

    # Position, rotation and size come first: shears can imitate them while the images are far apart.
    similarity = SimpleITK.Similarity3DTransform()
    similarity.SetCenter(fixed_centre.tolist())
    similarity.SetTranslation((moving_centre - fixed_centre).tolist())
    _optimise(fixed, moving, similarity, shrink=4, step_mm=4.0, precision_mm=0.1)
    affine = SimpleITK.AffineTransform(
        similarity.GetMatrix(), similarity.GetTranslation(), fixed_centre.tolist()
    )
    _optimise(fixed, moving, affine, shrink=3, step_mm=2.0, precision_mm=0.02)
    _optimise(fixed, moving, affine, shrink=2, step_mm=0.5, precision_mm=0.02)

    transform = np.eye(4)
    transform[:3, :3] = np.reshape(affine.GetMatrix(), (3, 3))
    transform[:3, 3] = affine.TransformPoint((0.0, 0.0, 0.0))
    return transform


def _field_of_view(volume: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """Without slabs of zeros that cut through the brain, which the template would be squeezed to avoid."""
    bright = volume > _BRIGHT * volume.max()
    kept = []
    for others in ((1, 2), (0, 2), (0, 1)):
        first, last = np.flatnonzero(volume.any(axis=others))[[0, -1]]
        areas = bright.sum(axis=others)
        is_cut = areas > 0.15 * areas.max()
        kept.append(slice(first if is_cut[first] else 0, last + 1 if is_cut[last] else None))
    volume = volume[tuple(kept)]
    return volume, Grid(volume.shape, grid.affine @ from_matvec(np.eye(3), [part.start for part in kept]))


def _working_image(volume: np.ndarray, grid: Grid) -> tuple[SimpleITK.Image, np.ndarray]:
    """The volume on an upright grid, since ITK refuses sheared ones, and the centre of its bright part."""
    bright = np.argwhere(volume > _BRIGHT * volume.max())
    centre = apply_affine(grid.affine, bright.mean(axis=0))
    corners = apply_affine(grid.affine, list(product(*[(0, size - 1) for size in grid.shape])))
    box = np.clip([corners.min(axis=0), corners.max(axis=0)], centre - _REACH_MM, centre + _REACH_MM)
    working = upright_grid(box, _WORKING_VOXEL_MM)
    image = SimpleITK.GetImageFromArray(resample(volume / volume.max(), grid, working).T)
    image.SetSpacing(working.voxel_mm.tolist())
    image.SetOrigin(working.affine[:3, 3].tolist())
    return image, centre


def _optimise(
    fixed: SimpleITK.Image,
    moving: SimpleITK.Image,
    transform: Any,
    *,
    shrink: int,
    step_mm: float,
    precision_mm: float,
) -> None:
    """Improve ``transform`` in place, on every ``shrink``-th voxel of the template."""
    method = SimpleITK.ImageRegistrationMethod()
    # Scans run side by side, and a sum over one thread is the same on every machine.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.MetricUseFixedImageGradientFilterOff()
    method.SetInterpolator(SimpleITK.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        step_mm, precision_mm, numberOfIterations=100, relaxationFactor=0.6, gradientMagnitudeTolerance=1e-9
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([shrink])
    method.SetSmoothingSigmasPerLevel([(shrink - 1) * _WORKING_VOXEL_MM / 2])
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(fixed, moving)
