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
from adtune.models.layout import sample_layout
from adtune.settings import Settings
from adtune.training.data.augmentation import random_gains, random_warps
from adtune.training.data.fold_data import FoldData


class Batch(NamedTuple):
    """One step's inputs for F folds. A plan has the same fields with a leading axis of steps."""

    rows: Tensor  # (F, B) scan * samples per scan + slice
    targets: Tensor  # (F, B, classes) smoothed labels, times the scan's weight in the loss
    dropout_keys: Tensor  # (F, B, sites)
    gain: Tensor  # (F, B)
    warp: Tensor | None = None  # (F, B, axes, axes + 1)


def plan_epoch(data: FoldData, settings: Settings, folds: Sequence[int], *, seed: int, epoch: int) -> Batch:
    plans = [_plan_fold(data, settings, fold, np.random.default_rng([seed, fold, epoch])) for fold in folds]
    size = settings.optimisation.batch_size
    fields = (
        torch.from_numpy(np.stack([each.reshape(-1, size, *each.shape[1:]) for each in field], axis=1))
        for field in zip(*plans, strict=True)
    )
    return Batch(*fields)


def _plan_fold(
    data: FoldData, settings: Settings, fold: int, random: np.random.Generator
) -> list[np.ndarray]:
    per_scan, shape = sample_layout(settings, data.scans.shape[1:])
    size, smoothing = settings.optimisation.batch_size, settings.optimisation.label_smoothing
    largest = len(data.folds) - np.bincount(data.folds).min()
    count = math.ceil(largest * per_scan / size) * size

    samples = (data.training_scans(fold)[:, None] * per_scan + np.arange(per_scan)).ravel()
    shuffles = [random.permutation(samples) for _ in range(math.ceil(count / len(samples)))]
    rows = np.concatenate(shuffles)[:count]
    if settings.optimisation.batches == "stratified":
        rows = rows[stratified_order(data.labels[rows // per_scan], random)]

    scans = rows // per_scan
    smoothed = np.eye(data.classes)[data.labels[scans]] * (1 - smoothing) + smoothing / data.classes
    targets = (smoothed * data.loss_weights(fold)[scans, None]).astype(np.float32)
    keys = random.integers(2**62, size=(count, DROPOUT_SITES))
    gains = random_gains(settings.augmentation, count, random)
    has_left_right = len(shape) == 3 or settings.input.slice_axis != "sagittal"
    warps = random_warps(settings.augmentation, count, len(shape), random, has_left_right=has_left_right)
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


def plan_scoring(data: FoldData, per_scan: int, folds: Sequence[int], size: int) -> Tensor:
    """Rows (steps, F, size) that list each fold's held-out samples in order, then repeat them."""
    rows = [(data.validation_scans(fold)[:, None] * per_scan + np.arange(per_scan)).ravel() for fold in folds]
    longest = max(map(len, rows))
    size = min(size, longest)
    steps = math.ceil(longest / size)
    return torch.from_numpy(np.stack([np.resize(each, (steps, size)) for each in rows], axis=1))
