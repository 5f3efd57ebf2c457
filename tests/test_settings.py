import pytest

from adtune.errors import InputError
from adtune.settings import KEYS, Settings


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        ("learning_rate", "1e-3", 0.001),
        ("depth", 4.0, 4),
        ("filter", " Median", "median"),
        ("filter", None, "none"),
        ("augmentation", "flip + zoom", "zoom+flip"),
        ("dense", 64, "64"),
        ("dense", [100, 30], "100-30"),
        ("dense", [], "none"),
    ],
)
def test_values_take_one_spelling(key, given, expected):
    assert KEYS[key].check(given) == expected


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"dropuot": 0.1}, "Did you mean 'dropout'"),
        ({"filter": "gausian"}, "Did you mean 'gaussian'"),
        ({"depth": 2.5}, "whole number from 1 to 12"),
        ({"depth": True}, "whole number"),
        ({"dropout": float("nan")}, "number from 0 to 0.95"),
        ({"dense": "100x30"}, "widths such as 100-30"),
        ({"dense": "100-0"}, "from 1 to 8192"),
    ],
)
def test_bad_values_are_refused_with_the_rule(params, message):
    with pytest.raises(InputError, match=message):
        Settings.from_params(params)


def test_every_default_passes_its_own_check():
    assert Settings.from_params({name: key.default for name, key in KEYS.items()}) == Settings()
