"""Resampling, registration, and the choice between them."""

from itertools import permutations

import nibabel
import numpy as np
import pytest

from adtune.cohorts.io.scans import RawScan, read_scan
from adtune.cohorts.preparation.planning import PreparationOptions, choose_preparation
from adtune.cohorts.preparation.steps import built_in_template
from adtune.cohorts.spatial.grids import Grid, resample, standard_grid
from adtune.cohorts.spatial.registration import register
from adtune.errors import InputError
from tests.support.downloads import native_grid, posed, random_pose
from tests.support.registration_errors import REAL, errors


def preparation_for(path, **options):
    return choose_preparation([(path, read_scan(path).grid)], PreparationOptions(**options))


@pytest.mark.parametrize(
    ("shape", "voxel", "corner", "part"),
    [
        ((79, 95, 79), 2, (-78, -112, -70), np.s_[:, :, 10:]),
        ((91, 109, 91), 2, (-90, -126, -72), np.s_[6:85, 7:102, 11:80]),
        ((157, 189, 137), 1, (-78, -112, -50), np.s_[::2, ::2, ::2]),
    ],
)
def test_nested_grids_are_resampled_exactly(shape, voxel, corner, part):
    volume = np.random.default_rng(0).random(shape, np.float32)
    grid = Grid(shape, nibabel.affines.from_matvec(np.eye(3) * voxel, corner))
    np.testing.assert_array_equal(resample(volume, grid, standard_grid()), volume[part])


def test_a_missing_slice_is_zero():
    volume = resample(np.ones((79, 95, 68)), Grid((79, 95, 68), standard_grid().affine), standard_grid())
    assert volume[:, :, :68].all()
    assert not volume[:, :, 68].any()


@pytest.mark.parametrize("name", REAL)
def test_real_templates_come_back_within_a_millimetre(shared_data, name):
    scan, template = read_scan(shared_data / name), built_in_template()
    unmoved = register(scan.volume, scan.grid, template.volume, template.grid)
    assert errors(scan, template, unmoved, poses=2)[0].mean() < 1


@pytest.mark.parametrize(("name", "alignment"), [(REAL[0], "resample"), (REAL[1], "register")])
def test_the_images_decide_and_not_their_grids(shared_data, name, alignment):
    preparation = preparation_for(shared_data / name)
    assert (preparation.alignment, preparation.grid.shape) == (alignment, (79, 95, 69))


def test_left_stays_left_in_every_axis_order_under_a_sheared_affine(people, tmp_path):
    phantom, volumes = people
    x, y, z = np.ix_(*phantom.grid.axes_mm())
    lesion = (x + 50) ** 2 + (y + 20) ** 2 + (z - 30) ** 2 < 18**2
    scan = RawScan(np.where(lesion, 0.3, 1) * volumes[0], phantom.grid, phantom.grid, True, True)
    grid = native_grid(4)
    grid.affine[0, 1] = 0.05
    native = nibabel.Nifti1Image(posed(scan, random_pose(np.random.default_rng(1)), grid), grid.affine)
    signs = [(1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, 1), (-1, -1, -1)]
    path = tmp_path / "scan.nii"
    for order, sign in zip(permutations(range(3)), signs, strict=True):
        stored = native.as_reoriented(np.column_stack([order, sign]))
        stored.to_filename(path)
        prepared = preparation_for(path, align="register", voxel_size=6).prepare(path)
        assert prepared.volume[lesion].mean() < 0.6 * prepared.volume[lesion[::-1]].mean()

        back = prepared.to_source(lesion.astype(np.float32))
        mirrored = prepared.to_source(lesion[::-1].astype(np.float32))
        np.testing.assert_allclose(back.affine, stored.affine, atol=1e-4)
        left, right = (stored.get_fdata()[image.get_fdata() > 0.5].mean() for image in (back, mirrored))
        assert left < 0.6 * right


def test_reference_regions(people, tmp_path):
    phantom, volumes = people
    path, mask = tmp_path / "scan.nii", tmp_path / "mask.nii"
    region = phantom.regions > 0.5
    nibabel.Nifti1Image(volumes[0], phantom.grid.affine).to_filename(path)
    nibabel.Nifti1Image(region.astype(np.uint8), phantom.grid.affine).to_filename(mask)
    by_mask = preparation_for(path, reference=str(mask)).prepare(path)
    np.testing.assert_allclose(by_mask.volume, volumes[0] / volumes[0][region].mean(), rtol=1e-5)

    low = preparation_for(path, reference="cerebellum").region
    assert low.sum() > 200
    assert phantom.grid.axes_mm()[2][low.any(axis=(0, 1))].max() < -20
    assert phantom.regions[low].mean() < 0.03


def test_a_template_outside_mni_space_is_refused(people, tmp_path):
    _, volumes = people
    path = tmp_path / "scan.nii"
    nibabel.Nifti1Image(volumes[0], np.diag([6, 6, 6, 1])).to_filename(path)
    with pytest.raises(InputError, match="mostly outside"):
        preparation_for(path, template=path)
