"""A healthy brain's FDG uptake, and its regions, built from the MNI tissue maps that nilearn ships."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import nibabel
import numpy as np

from adtune.cohorts.spatial.grids import Grid, blur, resample, upright_grid

Point = tuple[float, float, float]

# The whole head, of which the papers' box leaves out the top and the base of the cerebellum.
HEAD = upright_grid(np.array([[-90.0, -126.0, -72.0], [90.0, 90.0, 108.0]]), 2.0)
TEMPLATE_FWHM_MM = 9.0

# Uptake relative to grey matter.
_WHITE_MATTER = 0.3
_FLUID = 0.1
_SCALP = 0.12

# Ellipsoids in MNI millimetres: centre and radii.
_CEREBELLUM = ((0.0, -62.0, -42.0), (52.0, 27.0, 17.0))
_PONS = ((0.0, -25.0, -33.0), (14.0, 11.0, 11.0))


@dataclass(frozen=True, eq=False)
class Tissues:
    """Each voxel's share of a tissue, from 0 to 1, on ``HEAD``."""

    grey: np.ndarray
    white: np.ndarray
    brain: np.ndarray


@cache
def tissues() -> Tissues:
    from scipy import ndimage

    grey, white = _tissue_map("gm"), _tissue_map("wm")
    solid = ndimage.binary_closing(grey + white > 0.4, iterations=2)
    return Tissues(grey, white, ndimage.binary_fill_holes(solid).astype(np.float32))


def _tissue_map(tissue: str) -> np.ndarray:
    # nilearn's own loader would import scikit-learn and pandas, which takes longer than a small import.
    path = files("nilearn") / "datasets" / "data" / f"mni_icbm152_{tissue}_tal_nlin_sym_09a_converted.nii.gz"
    image = nibabel.Nifti1Image.from_filename(str(path))
    shares = resample(np.asarray(image.dataobj), Grid(image.shape, image.affine), HEAD)
    return shares / shares.max()


def blobs(grid: Grid, centres: Iterable[tuple[Point, float, float]]) -> np.ndarray:
    """A sum of Gaussians, each given as (centre, sigma in mm, height) and mirrored across the midline."""
    x, y, z = np.ix_(*grid.axes_mm())
    total = np.zeros(grid.shape, np.float32)
    for (cx, cy, cz), sigma, height in centres:
        along = [np.exp(-0.5 * (offset / sigma) ** 2) for offset in (np.abs(x) - cx, y - cy, z - cz)]
        total += height * along[0] * along[1] * along[2]
    return total


@cache
def uptake() -> np.ndarray:
    """FDG uptake on ``HEAD`` before a scanner blurs it, with ordinary cortex at 1."""
    maps = tissues()
    regional = 1 + blobs(
        HEAD,
        [
            ((0, -80, 8), 18, 0.2),  # visual cortex
            ((0, -54, 34), 14, 0.2),  # posterior cingulate and precuneus
            ((24, 4, 2), 10, 0.15),  # striatum
            ((26, -12, -26), 16, -0.3),  # medial temporal lobe
            ((15, -55, -42), 24, -0.25),  # cerebellum and brain stem
        ],
    )
    fluid = np.clip(maps.brain - maps.grey - maps.white, 0, 1)
    head = np.clip(4 * blur(maps.brain, HEAD, 24), 0, 1)
    return regional * maps.grey + _WHITE_MATTER * maps.white + _FLUID * fluid + _SCALP * (head - maps.brain)


@cache
def pet_template() -> np.ndarray:
    """What an average healthy FDG scan looks like, on ``HEAD``."""
    return blur(uptake(), HEAD, TEMPLATE_FWHM_MM)


def brain_mask(grid: Grid) -> np.ndarray:
    return resample(tissues().brain, HEAD, grid) > 0.5


def pons_and_cerebellum_mask(grid: Grid) -> np.ndarray:
    """The regions that Alzheimer's disease spares, drawn as two ellipsoids inside the brain."""
    axes = np.ix_(*grid.axes_mm())
    inside = np.zeros(grid.shape, bool)
    for centre, radii in (_CEREBELLUM, _PONS):
        inside |= sum(((axis - c) / r) ** 2 for axis, c, r in zip(axes, centre, radii, strict=True)) <= 1
    return inside & brain_mask(grid)
