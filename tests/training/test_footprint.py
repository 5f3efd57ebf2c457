import subprocess
import sys

import pytest

from adtune.errors import InputError
from adtune.settings import Settings
from adtune.training.footprint import check_settings, estimate

GRID = (79, 95, 69)


@pytest.mark.parametrize(
    ("params", "classes", "message"),
    [
        ({"depth": 7}, 2, "depth of 7 is impossible for 79x95x69 voxels.*at most 6"),
        ({"model": "cnn2d", "depth": 9, "batch_size": 1}, 2, "at most 7"),
        ({"output": "sigmoid"}, 3, "two classes"),
        ({"filter_size": 4}, 2, "odd"),
        ({"model": "cnn2d", "slice_start": 0.6, "slice_stop": 0.4}, 2, "No slice"),
        ({"block": "stride1", "dense": 8192}, 2, "the limit is"),
    ],
)
def test_impossible_settings_are_refused(params, classes, message):
    with pytest.raises(InputError, match=message):
        check_settings(Settings.from_params(params), GRID, classes)


def test_the_stride_one_network_needs_about_four_gigabytes_a_fold():
    settings = Settings.from_params({"block": "stride1", "feature_maps": 5, "depth": 3, "dense": "100-10"})
    footprint = estimate(settings, GRID, 2, 180, folds=5)
    assert footprint.parameters == pytest.approx(231e6, rel=0.002)
    assert footprint.fold_bytes == pytest.approx(4e9, rel=0.05)


def test_memory_and_time_follow_the_number_of_folds():
    three, ten = (estimate(Settings(), GRID, 2, 180, folds) for folds in (3, 10))
    assert (three.together_bytes, ten.together_bytes) == (3 * three.fold_bytes, 10 * three.fold_bytes)
    assert ten.sequential_bytes - three.sequential_bytes == 7 * 4 * three.parameters
    assert ten.epoch_flops / three.epoch_flops == pytest.approx(28 / 7)
    assert 4 < ten.core_seconds / three.core_seconds < 9 / 2


@pytest.mark.parametrize(("block", "speed_up"), [("standard", 6), ("residual", 1)])
def test_only_the_fused_block_is_expected_to_gain_from_the_kernels(block, speed_up):
    settings = Settings.from_params({"block": block})
    plain, fused = (estimate(settings, GRID, 2, 180, 5, engine).core_seconds for engine in ("torch", "auto"))
    assert plain / fused == pytest.approx(speed_up, rel=0.01)


def test_every_family_is_checked_and_estimated_without_torch():
    program = """
import sys
from adtune.training.footprint import check_settings, estimate
from adtune.settings import KEYS, Settings

for model in KEYS["model"].options:
    settings = Settings.from_params({"model": model})
    check_settings(settings, (79, 95, 69), 2)
    estimate(settings, (79, 95, 69), 2, 180, 5)
print(sorted({"torch", "timm", "numba"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
