import numpy as np
import pytest

from adtune.cohorts.phantom.generator import Phantom


@pytest.fixture(scope="session")
def people():
    """A phantom of 6 mm voxels, and the scans of 12 of its subjects."""
    phantom = Phantom(voxel_size=6)
    return phantom, np.stack([phantom.scan(subject) for subject in phantom.subjects(4)])


@pytest.fixture
def write(tmp_path):
    """Write a text file below ``tmp_path``. Finding scans never opens them, so an empty file will do."""

    def write(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return write
