"""An epoch's batches, drawn ahead on the host so that no step has to wait for it.

Every fold takes the same number of full batches. A fold with fewer samples than the largest fills
its last batches from a second shuffle. A fold's draws depend only on the seed, the fold and the epoch.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from adtune.models.head import DROPOUT_SITES
from adtune.models.layout import SampleLayout
from adtune.settings import Settings
from adtune.training.data.augmentation import random_gains, random_warps
from adtune.training.data.fold_data import FoldData


class Batch(NamedTuple):
    """One step's inputs for F folds. An epoch's have the same fields with a leading axis of steps."""

    rows: Tensor  # (F, B) scan * samples per scan + slice
    targets: Tensor  # (F, B, classes) smoothed labels, times the scan's weight in the loss
    dropout_keys: Tensor  # (F, B, sites)
    gain: Tensor  # (F, B)
    warp: Tensor | None = None  # (F, B, axes, axes + 1)


def epoch_batches(
    data: FoldData, settings: Settings, layout: SampleLayout, folds: Sequence[int], *, seed: int, epoch: int
) -> Batch:
    draws = [
        _draw(data, settings, layout, fold, np.random.default_rng([seed, fold, epoch])) for fold in folds
    ]
    size = settings.optimisation.batch_size
    fields = (
        torch.from_numpy(np.stack([each.reshape(-1, size, *each.shape[1:]) for each in field], axis=1))
        for field in zip(*draws, strict=True)
    )
    return Batch(*fields)


def _draw(
    data: FoldData, settings: Settings, layout: SampleLayout, fold: int, random: np.random.Generator
) -> list[np.ndarray]:
    size, smoothing = settings.optimisation.batch_size, settings.optimisation.label_smoothing
    largest = len(data.folds) - np.bincount(data.folds).min()
    count = math.ceil(largest * layout.count / size) * size

    samples = _rows(data.training_scans(fold), layout)
    shuffles = [random.permutation(samples) for _ in range(math.ceil(count / len(samples)))]
    rows = np.concatenate(shuffles)[:count]
    if settings.optimisation.batches == "stratified":
        rows = rows[stratified_order(data.labels[rows // layout.count], random)]

    scans = rows // layout.count
    smoothed = np.eye(data.classes)[data.labels[scans]] * (1 - smoothing) + smoothing / data.classes
    targets = (smoothed * data.loss_weights(fold)[scans, None]).astype(np.float32)
    keys = random.integers(2**62, size=(count, DROPOUT_SITES))
    gains = random_gains(settings.augmentation, count, random)
    warps = random_warps(
        settings.augmentation, count, len(layout.shape), random, has_left_right=layout.axis != 0
    )
    return [rows, targets, keys, gains] + ([] if warps is None else [warps])


def stratified_order(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An order in which each class comes at even intervals.

    A run of one class pushes every output its way. Each fold then ends an epoch with an offset of its own,
    which moves its decision threshold.
    """
    positions = np.empty(len(labels))
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        positions[labels == label] = (np.arange(count) + random.uniform(0.25, 0.75)) / count
    return np.argsort(positions)


def scoring_rows(data: FoldData, layout: SampleLayout, folds: Sequence[int], size: int) -> Tensor:
    """Rows (steps, F, size) that list each fold's held-out samples in order, then repeat them."""
    rows = [_rows(data.validation_scans(fold), layout) for fold in folds]
    longest = max(map(len, rows))
    size = min(size, longest)
    steps = math.ceil(longest / size)
    return torch.from_numpy(np.stack([np.resize(each, (steps, size)) for each in rows], axis=1))


def _rows(scans: np.ndarray, layout: SampleLayout) -> np.ndarray:
    return (scans[:, None] * layout.count + np.arange(layout.count)).ravel()
