import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from adtune.preprocessing.filters import apply_filter, filter_name
from adtune.settings import Filter


def windows(volume):
    return sliding_window_view(np.pad(volume, 1, mode="edge"), (3, 3, 3))


def gaussian(volume, sigma):
    taps = np.exp(-0.5 * (np.arange(-1, 2) / sigma) ** 2)
    kernel = np.einsum("i,j,k", taps, taps, taps)
    return np.tensordot(windows(volume), kernel / kernel.sum(), 3)


@pytest.mark.parametrize("seed", range(3))
def test_each_filter_follows_its_definition(seed):
    random = np.random.default_rng(seed)
    volume = random.random(random.integers(2, 8, 3), dtype=np.float32)
    expected = {
        "none": volume,
        "box": windows(volume).mean((3, 4, 5)),
        "median": np.median(windows(volume), (3, 4, 5)),
        "gaussian": gaussian(volume, 0.5),
        "modified_gaussian": gaussian(gaussian(volume, 0.5), 0.8),
    }
    for name, result in expected.items():
        filtered = apply_filter(volume, Filter(filter=name, second_sigma=0.8))
        np.testing.assert_allclose(filtered, result, atol=1e-6)


def test_names_differ_just_when_results_do():
    assert filter_name(Filter(filter="box", sigma=1.0)) == filter_name(Filter(filter="box"))
    assert filter_name(Filter(filter="gaussian", sigma=1.0)) != filter_name(Filter(filter="gaussian"))


@pytest.mark.parametrize("size", [3, 5])
def test_the_median_is_scipys_also_with_ties_and_across_chunks(size):
    volume = np.random.default_rng(0).integers(0, 20, (31, 29, 23)).astype(np.float32).T
    expected = ndimage.median_filter(volume, size, mode="nearest")
    np.testing.assert_array_equal(apply_filter(volume, Filter(filter="median", filter_size=size)), expected)
