import numpy as np
import pytest

from adtune.errors import InputError
from adtune.preprocessing.intensity import foreground, scale_intensity


@pytest.mark.parametrize("gain", [1e-6, 0.37, 4e5])
def test_gain_does_not_matter(gain):
    volume = np.pad(np.random.default_rng(0).uniform(1, 2, (4, 5, 6)), 3, constant_values=0.01).astype("f4")
    louder = volume * np.float32(gain)
    scaled = scale_intensity(louder, foreground(louder))
    np.testing.assert_allclose(scaled, volume / volume[3:-3, 3:-3, 3:-3].mean(), rtol=1e-5)


def test_masked_out_voxels_do_not_lower_the_mean():
    volume = np.array([0, 0, 2, 6], np.float32)
    assert scale_intensity(volume, np.ones(4, bool)).tolist() == [0, 0, 0.5, 1.5]


def test_a_region_without_signal_is_refused():
    volume = np.array([0, 0, 2, 6], np.float32)
    with pytest.raises(InputError, match="no signal"):
        scale_intensity(volume, volume == 0)
