"""Imports of balls and blobs with noise, such as people make to try adtune."""

import nibabel
import numpy as np
import pytest

import adtune
from adtune.errors import InputError


def import_balls(folder, *, ill=8, well=8, shape=(16, 20, 16), voxel_mm=1, noise=0.05, spread=0, jitter=0):
    """AD has a dim spot, whose depth varies between people by ``spread``. ``jitter`` is in voxels."""
    random = np.random.default_rng(0)
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    ball = x**2 + y**2 + z**2 < 0.64
    spot = np.exp(-((x - 0.3) ** 2 + (y + 0.2) ** 2 + (z - 0.1) ** 2) / 0.08)
    lines = ["subject,diagnosis,path"]
    for number, diagnosis in enumerate(["AD"] * ill + ["NC"] * well):
        volume = ball - random.normal(0.4 * (diagnosis == "AD"), spread) * spot
        volume = np.roll(volume, random.integers(-jitter, jitter + 1, 3), (0, 1, 2))
        volume += random.normal(0, noise, shape)
        nibabel.Nifti1Image(volume, np.diag([voxel_mm] * 3 + [1])).to_filename(folder / f"{number}.nii")
        lines.append(f"s{number},{diagnosis},{number}.nii")
    (folder / "cohort.csv").write_text("\n".join(lines))
    return adtune.import_cohort(folder / "cohort.csv", workspace=folder / "workspace")


@pytest.mark.parametrize(
    "options",
    [
        {"noise": 0.5},
        {"jitter": 1},
        {"shape": (6, 6, 6)},
        {"shape": (40, 48, 3), "voxel_mm": 4},
        {"shape": (20, 24, 20), "voxel_mm": 8},
        {"ill": 3, "well": 12, "noise": 0.01},
        {"ill": 30, "well": 30, "noise": 0.002, "spread": 0.15},
        {"ill": 1, "well": 0},
    ],
    ids=["noisy", "a voxel off", "tiny", "slab", "head-sized", "small class", "much alike", "one"],
)
def test_they_are_all_kept_and_stay_on_their_grid(tmp_path, options):
    result = import_balls(tmp_path, **options)
    assert (result.skipped, result.alignment) == ([], "none")
    assert result.shape == options.get("shape", (16, 20, 16))


def test_balls_all_over_the_place_are_refused(tmp_path):
    with pytest.raises(InputError, match="do not line up"):
        import_balls(tmp_path, jitter=3)
