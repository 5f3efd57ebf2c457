"""A 2D CNN on slices. A scan's probabilities are the mean of its slices'."""

from adtune.training.families.base import SLICE_KEYS
from adtune.training.families.cnn import CNN_KEYS, Cnn


class Cnn2d(Cnn):
    keys = (*CNN_KEYS, *SLICE_KEYS)
    sliced = True
