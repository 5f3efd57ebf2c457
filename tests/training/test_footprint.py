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
    footprint = estimate(settings, GRID, 2, 180)
    assert footprint.parameters == pytest.approx(231e6, rel=0.002)
    assert footprint.fold_bytes == pytest.approx(4e9, rel=0.05)
