"""The ways in which a scan's copy can differ from it."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from adtune.cohorts.spatial.grids import blur, resample


def moved(volume, grid, random, degrees=3, mm=2):
    """Turned about a random axis through the grid's centre, and shifted in a random direction."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    centre = apply_affine(grid.affine, (np.array(grid.shape) - 1) / 2)
    return resample(volume, grid, grid, from_matvec(turn, centre - turn @ centre + mm * direction))


def noisy(volume, random, share=0.05):
    """With white noise, as a share of the brain's mean."""
    level = share * volume[volume > volume.mean()].mean()
    return volume + level * random.standard_normal(volume.shape, dtype=np.float32)


def combined(volume, grid, random):
    return 0.37 * blur(noisy(moved(volume, grid, random), random), grid, 6)[::-1]


CHANGES = {
    "smoothed": lambda volume, grid, random: blur(volume, grid, 8),
    "moved": moved,
    "noisy": lambda volume, grid, random: noisy(volume, random),
    "combined": combined,
}
