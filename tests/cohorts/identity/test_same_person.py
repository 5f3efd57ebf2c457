"""Telling a person's changed scan from other people's."""

import numpy as np
import pytest

from adtune.cohorts.identity.descriptors import MedianScan
from adtune.cohorts.identity.same_person import Gallery
from adtune.cohorts.io.discovery import find_scans
from adtune.cohorts.io.scans import read_scan
from adtune.cohorts.phantom.generator import Phantom
from adtune.cohorts.spatial.grids import Grid, blur, resample, standard_grid
from tests.support.copies import CHANGES, combined, moved


def gallery_of(volumes, grid, subjects=None):
    median = MedianScan.of(volumes[:64], grid)
    descriptors = np.array([median.describe(volume, grid) for volume in volumes])
    return Gallery.of(median, descriptors, subjects or [f"{index:04}" for index in range(len(volumes))])


def found(gallery, volumes, grid):
    return gallery.matches(np.array([gallery.median.describe(volume, grid) for volume in volumes]))


def themselves(count):
    return [(index, index) for index in range(count)]


@pytest.fixture(scope="module")
def dozen(people):
    phantom, volumes = people
    return gallery_of(volumes, phantom.grid), list(volumes), phantom.grid


@pytest.mark.parametrize("change", CHANGES)
def test_each_changed_copy_matches_its_original_alone(dozen, change):
    gallery, volumes, grid = dozen
    random = np.random.default_rng(0)
    assert found(gallery, [CHANGES[change](each, grid, random) for each in volumes], grid) == themselves(12)


@pytest.mark.parametrize(("people_count", "times"), [(6, 2), (12, 2), (12, 3)])
def test_a_cohort_of_nothing_but_copies(dozen, people_count, times):
    _, volumes, grid = dozen
    random = np.random.default_rng(1)
    copies = [combined(volume, grid, random) for volume in volumes[:people_count] * times]
    pairs = [(a, b) for a in range(len(copies)) for b in range(a + people_count, len(copies), people_count)]
    assert gallery_of(copies, grid).matches_within() == pairs


def test_many_visits_of_one_subject_are_no_match_and_do_not_hide_a_copy(dozen):
    _, volumes, grid = dozen
    random = np.random.default_rng(2)
    visits = [moved(volumes[0], grid, random) for _ in range(10)]
    subjects = [*"abcdefghijkl", *"a" * 10]
    gallery = gallery_of(volumes + visits, grid, subjects)
    assert gallery.matches_within() == []
    assert {subjects[known] for _, known in found(gallery, [blur(volumes[0], grid, 8)], grid)} == {"a"}


def test_a_copy_on_another_grid_and_with_another_origin(dozen):
    gallery, volumes, grid = dozen
    finer = standard_grid(4)
    elsewhere = Grid(finer.shape, finer.affine + np.outer([90, 120, -70, 0], [0, 0, 0, 1]))
    assert found(gallery, [resample(volume, grid, finer) for volume in volumes], elsewhere) == themselves(12)


@pytest.mark.parametrize("unit", [0.001, 1 / 6])
def test_a_header_that_misstates_the_voxel_size_changes_nothing(dozen, unit):
    _, volumes, grid = dozen
    gallery = gallery_of([*volumes, blur(volumes[3], grid, 8)], grid.scaled(unit))
    assert gallery.matches_within() == [(3, 12)]


@pytest.mark.parametrize(("voxel_size", "effect", "per_class"), [(12, 10, 4), (12, 10, 30), (4, 10, 4)])
def test_no_two_people_match_however_strong_their_disease(voxel_size, effect, per_class):
    phantom = Phantom(voxel_size=voxel_size, effect=effect, seed=7)
    volumes = [phantom.scan(subject) for subject in phantom.subjects(per_class)]
    assert gallery_of(volumes, phantom.grid).matches_within() == []


def test_two_people_do_not_match_for_sharing_a_lesion_a_pose_and_a_filter(dozen):
    _, volumes, grid = dozen
    lesion = np.ones(grid.shape, np.float32)
    lesion[:11, 8:22, 8:] = 0.4
    alike = [blur(moved(each * lesion, grid, np.random.default_rng(0)), grid, 8) for each in volumes[:2]]
    assert gallery_of(alike + volumes[2:], grid).matches_within() == []


@pytest.mark.parametrize(("size", "noise"), [(16, 0.001), (3, 0.05)], ids=["no noise", "few voxels"])
def test_images_with_nothing_personal_in_them_match_nobody(size, noise):
    random = np.random.default_rng(0)
    x, y, z = np.meshgrid(*[np.linspace(-1, 1, size)] * 3, indexing="ij")
    ball, spot = x**2 + y**2 + z**2 < 1.1, 0.4 * np.exp(-((x - 0.3) ** 2 + y**2 + z**2) / 0.08)
    volumes = [ball - (index < 4) * spot + random.normal(0, noise, ball.shape) for index in range(60)]
    assert gallery_of(volumes, Grid(ball.shape, np.eye(4))).matches_within() == []


def test_blank_images_match_nobody(dozen):
    gallery, _, grid = dozen
    assert found(gallery, [np.full(grid.shape, level) for level in (0, 1, -1)], grid) == []


def test_the_numbers_that_exported_models_depend_on_stay_the_same():
    random, grid = np.random.RandomState(0), standard_grid(10)
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, size) for size in grid.shape), indexing="ij")
    volumes = np.exp(-2 * (x**2 + y**2 + z**2)) * random.uniform(0.8, 1.2, (7, *grid.shape))
    descriptor = MedianScan.of(volumes[1:], grid).describe(volumes[0], grid)
    assert descriptor[:, :2].ravel() == pytest.approx([0.0270, -0.1015, -0.0091, -0.0073], abs=1e-3)


@pytest.mark.parametrize("name", ["oasis1-slab", "ixi-grey"])
def test_in_a_real_cohort_only_copies_match(shared_data, name):
    scans = [read_scan(path) for path in sorted(find_scans(shared_data / name))]
    volumes, grid, random = [scan.volume for scan in scans], scans[0].grid, np.random.default_rng(3)
    copies = [change(volumes[index], grid, random) for index, change in enumerate([*CHANGES.values()] * 3)]
    pairs = [(index, len(volumes) + index) for index in range(len(copies))]
    assert gallery_of(volumes + copies, grid).matches_within() == pairs
