"""Scans as a scanner leaves them: each head in a pose and size of its own, on ADNI's grid."""

import csv
import shutil

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from adtune.cohorts.io.scans import read_scan
from adtune.cohorts.phantom.writer import save_synthetic
from adtune.cohorts.spatial.anatomy import brain_mask
from adtune.cohorts.spatial.grids import Grid, resample, standard_grid

BRAIN_CENTRE_MM = np.array([0.0, -20.0, 8.0])


def native_grid(voxel_mm=1.5):
    """ADNI's 240x240x144 mm around the brain, stored right to left: 160x160x96 by default."""
    shape = np.round(np.array([240, 240, 144]) / voxel_mm).astype(int)
    steps = np.array([-voxel_mm, voxel_mm, voxel_mm])
    return Grid(tuple(shape.tolist()), from_matvec(np.diag(steps), BRAIN_CENTRE_MM - steps * (shape - 1) / 2))


def random_pose(random, degrees=15, shift_mm=20, scale=0.12):
    """(4, 4) from MNI to native millimetres. Each axis has its own turn, shift and scale."""
    turn = Rotation.from_euler("xyz", random.uniform(-degrees, degrees, 3), degrees=True).as_matrix()
    linear = turn * random.uniform(1 - scale, 1 + scale, 3)
    shift = random.uniform(-shift_mm, shift_mm, 3)
    return from_matvec(linear, BRAIN_CENTRE_MM - linear @ BRAIN_CENTRE_MM + shift)


def posed(scan, pose, grid):
    return resample(scan.volume, scan.grid, grid, np.linalg.inv(pose))


def mean_distance_mm(first, second):
    """Between where two transforms take the voxels of the brain."""
    grid = standard_grid(4)
    points = apply_affine(grid.affine, np.argwhere(brain_mask(grid)))
    return np.linalg.norm(apply_affine(first, points) - apply_affine(second, points), axis=1).mean()


def scatter(table, folder, grid, seed=0, **limits):
    """Copy a phantom to ``folder`` with every scan in a random pose on ``grid``, and return its table."""
    random = np.random.default_rng(seed)
    (folder / "scans").mkdir(parents=True)
    with table.open(newline="") as file:
        for row in csv.DictReader(file):
            volume = posed(read_scan(table.parent / row["path"]), random_pose(random, **limits), grid)
            save_synthetic(volume, grid.affine, folder / row["path"])
    return shutil.copy(table, folder)
