"""A template or a mask that is really somebody's scan."""

import nibabel
import numpy as np
import pytest

from adtune.cohorts.io.scans import read_scan
from adtune.cohorts.spatial.grids import standard_grid
from adtune.errors import InputError
from tests.support.copied_files import changed_copy
from tests.support.study import Study

pytestmark = pytest.mark.parametrize("dry_run", [False, True], ids=["import", "dry run"])


@pytest.fixture
def study(small_phantom, tmp_path):
    return Study(small_phantom, tmp_path)


def given(study, row, form):
    if form == "changed":
        return changed_copy(study.path(row), study.folder / "given.nii", turned=False)
    return study.path(study.disguised(row, "given") if form == "saved again" else row)


def assert_refused(study, row, rows=None, **options):
    with pytest.raises(InputError, match="is one subject's scan") as refusal:
        study.run(rows, **options)
    assert f"the same as {study.path(row)}." in str(refusal.value)


@pytest.mark.parametrize("option", ["template", "reference"])
@pytest.mark.parametrize("form", ["itself", "saved again", "changed"])
def test_a_members_scan_is_refused(study, option, form, dry_run):
    assert_refused(study, study.rows[4], dry_run=dry_run, **{option: given(study, study.rows[4], form)})
    assert not study.workspace.exists()


@pytest.mark.parametrize("form", ["itself", "changed"])
def test_a_scan_of_an_earlier_cohort_is_refused(study, form, dry_run):
    study.run(study.rows[:20])
    template = given(study, study.rows[4], form)
    assert_refused(study, study.rows[4], study.rows[20:], template=template, dry_run=dry_run)


@pytest.mark.parametrize("form", ["saved again", "changed"])
@pytest.mark.parametrize("why", ["where", "exclude", "label"])
def test_a_scan_that_is_listed_but_left_out_is_refused(study, why, form, dry_run):
    row = study.rows[4]
    options = {"where": {"where": {"site": "A"}}, "exclude": {"exclude": row["subject"]}, "label": {}}[why]
    row |= {"site": "B", "diagnosis": "other" if why == "label" else row["diagnosis"]}
    assert_refused(study, row, template=given(study, row, form), dry_run=dry_run, **options)


def test_a_scan_that_fails_quality_control_is_refused(study, dry_run):
    study.rewrite(study.rows[4], lambda volume: volume * (np.arange(14) < 9))
    assert_refused(study, study.rows[4], reference=given(study, study.rows[4], "changed"), dry_run=dry_run)


def test_one_of_very_few_members_is_refused(study, dry_run):
    assert_refused(study, study.rows[1], study.rows[:3], template=study.path(study.rows[1]), dry_run=dry_run)


@pytest.mark.parametrize("members", [8, 45])
def test_a_mean_of_members_is_a_template(study, members, dry_run):
    volumes = [read_scan(study.path(row)).volume for row in study.rows[:members]]
    mean = np.mean([volume / volume.mean() for volume in volumes], axis=0)
    nibabel.Nifti1Image(mean, standard_grid(10).affine).to_filename(study.folder / "mean.nii")
    assert study.run(template=study.folder / "mean.nii", dry_run=dry_run).subjects == 45


def test_a_members_scan_in_another_pose_is_refused(study, dry_run):
    template = changed_copy(study.path(study.rows[4]), study.folder / "given.nii")
    assert_refused(study, study.rows[4], study.rows[:6], template=template, align="register", dry_run=dry_run)


def test_a_published_template_is_nobodys_scan(study, shared_data, dry_run):
    template = shared_data / "fdg-template" / "TEMPLATE_FDGPET_100.nii"
    assert study.run(study.rows[:6], template=template, align="register", dry_run=dry_run).subjects == 6
