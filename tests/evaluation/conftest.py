import csv

import nibabel
import numpy as np
import pytest

from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace


@pytest.fixture(scope="session")
def people(imported_once):
    """The subjects of ad_nc on each side of the test line."""
    cohort = load_cohort(open_workspace(imported_once))
    return {split: cohort.task("ad_nc", split) for split in ("cv", "test")}


@pytest.fixture
def table_of(tmp_path):
    def write(rows):
        """A plain table of (subject, diagnosis, path) rows."""
        path = tmp_path / "table.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("subject", "diagnosis", "path"), *rows])
        return path

    return write


@pytest.fixture
def disguised(tmp_path):
    def copy(source):
        """The same scan with another gain, axis order, format and name."""
        image = nibabel.load(source).as_reoriented([[1, -1], [2, 1], [0, -1]])
        path = tmp_path / "disguised.mgz"
        nibabel.MGHImage(image.get_fdata(dtype=np.float32) * np.float32(3.7), image.affine).to_filename(path)
        return path

    return copy
