"""Simple generated volumes, for tests and benchmarks that must run without the phantom's libraries."""

import numpy as np

from adtune.training.data.fold_data import FoldData


def generated(count, shape, *, classes=2, folds=5, effect=0.3, noise=0.1, seed=0, key=""):
    """A noisy ellipsoid on a flat background, with a spot that dims from class to class."""
    random = np.random.default_rng(seed)
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, size, dtype=np.float32) for size in shape), indexing="ij")
    brain = x**2 + y**2 + z**2 < 0.9
    spot = np.exp(-((np.abs(x) - 0.4) ** 2 + (y + 0.3) ** 2 + z**2) / 0.1)
    labels = np.arange(count) % classes
    scans = np.empty((count, *shape), dtype=np.float32)
    for scan, label in zip(scans, labels, strict=True):
        scan[:] = brain * (1 - effect * label * spot + noise * random.standard_normal(shape, np.float32))
    return FoldData(scans, labels, np.arange(count), np.arange(count) // classes % folds, classes, key)
