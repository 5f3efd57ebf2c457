"""How far registration is from the truth, for brains in known poses."""

import time

import numpy as np

from adtune.cohorts.spatial.registration import register
from tests.support.downloads import mean_distance_mm, native_grid, posed, random_pose

REAL = ("fdg-template/TEMPLATE_FDGPET_100.nii", "fdg-template-small-brain/CN_PET_TEMPLATE.nii.gz")


def errors(scan, template, unmoved, poses, seed=0):
    """Each pose's error in mm, and the processor seconds that a registration took on average."""
    random, grid = np.random.default_rng(seed), native_grid()
    distances, seconds = [], 0.0
    for _ in range(poses):
        pose = random_pose(random)
        volume = posed(scan, pose, grid)
        started = time.process_time()
        found = register(volume, grid, template.volume, template.grid)
        seconds += time.process_time() - started
        distances.append(mean_distance_mm(found, pose @ unmoved))
    return np.array(distances), seconds / poses
