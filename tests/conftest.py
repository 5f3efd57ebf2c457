"""Fixtures that tests of many packages share.

adtune is imported inside them, so that the tests of training run where only torch and its peers are there.
"""

import shutil
from pathlib import Path

import pytest

pytest_plugins = ["tests.support.browser", "tests.support.trained"]


@pytest.fixture(scope="session")
def small_phantom(tmp_path_factory):
    """A folder with cohort.csv: 15 synthetic subjects a class, 16x19x14 voxels, classes far apart."""
    from adtune.api.phantom import phantom

    folder = tmp_path_factory.mktemp("phantom")
    phantom(folder, per_class=15, effect=4, voxel_size=10)
    return folder


@pytest.fixture(scope="session")
def imported_once(small_phantom, tmp_path_factory):
    """A workspace with the small phantom: 12 a class in cross-validation, 3 sealed. Never change it."""
    from adtune.api.import_cohort import import_cohort

    workspace = tmp_path_factory.mktemp("imported") / "workspace"
    import_cohort(small_phantom / "cohort.csv", workspace=workspace)
    return workspace


@pytest.fixture
def imported(imported_once, tmp_path):
    """The path of a fresh copy of that workspace, to change at will."""
    return shutil.copytree(imported_once, tmp_path / "workspace")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real scans beside the repository, which is no part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
