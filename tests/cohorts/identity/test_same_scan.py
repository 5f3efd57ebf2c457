import numpy as np
import pytest

from adtune.cohorts.identity.same_scan import matches, view
from adtune.cohorts.phantom.generator import Phantom
from adtune.cohorts.spatial.grids import blur


def signatures(volumes):
    return np.array([[view(volume)] for volume in volumes])


@pytest.mark.parametrize(
    "change",
    [
        lambda volume: volume * 3.7e-4,
        lambda volume: volume + 500,
        lambda volume: volume[::-1, ::-1],
        lambda volume: np.rint(volume / volume.max() * 255),
        lambda volume: volume * np.random.default_rng(0).normal(1, 0.005, volume.shape),
    ],
    ids=["rescaled", "offset", "mirrored", "8 bits", "noisy"],
)
def test_a_changed_copy_is_found(people, change):
    _, volumes = people
    assert matches(signatures([change(volumes[5])]), signatures(volumes)) == [(0, 5)]


def test_a_copy_is_found_in_a_cohort_of_one(people):
    _, volumes = people
    assert matches(signatures([volumes[1], volumes[0] * 2]), signatures(volumes[:1])) == [(1, 0)]


def test_different_people_never_match_even_when_some_are_heavily_smoothed():
    phantom = Phantom(voxel_size=10, effect=4)
    volumes = [phantom.scan(subject) for subject in phantom.subjects(200)]
    volumes[:300] = [blur(volume, phantom.grid, 16) for volume in volumes[:300]]
    found = signatures(volumes)
    assert matches(found, found) == [(index, index) for index in range(600)]
