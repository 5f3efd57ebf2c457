"""Whether a preparation holds an image of the user's."""

import nibabel
import numpy as np
import pytest

import adtune
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import find_workspace


@pytest.mark.parametrize("given", [(), ("template",), ("mask",), ("template", "mask")])
def test_a_stored_preparation_names_the_users_images(small_phantom, tmp_path, given):
    images = [nibabel.load(path) for path in sorted((small_phantom / "scans").iterdir())]
    mean = np.mean([image.get_fdata() for image in images], axis=0)
    nibabel.Nifti1Image(mean, images[0].affine).to_filename(tmp_path / "mean.nii")
    adtune.import_cohort(
        small_phantom / "cohort.csv",
        template=tmp_path / "mean.nii" if "template" in given else None,
        reference=small_phantom / "planted-regions.nii.gz" if "mask" in given else "cerebellum",
        workspace=tmp_path / "workspace",
    )
    assert load_cohort(find_workspace(tmp_path / "workspace")).preparation.user_files == given
