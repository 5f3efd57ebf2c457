"""What a trial trains on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adtune.training.data.statistics import Statistics, statistics_of


@dataclass(frozen=True)
class FoldData:
    scans: np.ndarray  # (N, X, Y, Z) float32, filtered. Never written to
    labels: np.ndarray  # (N,)
    subjects: np.ndarray  # (N,) equal for the scans of one subject
    folds: np.ndarray  # (N,) the fold that holds the scan out
    classes: int
    key: str = ""  # Names the content of ``scans``, so that what follows from it is cached between trials

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @cached_property
    def statistics(self) -> Statistics:
        """Once asked for, they travel with the scans to any process."""
        return statistics_of(self.scans, self.labels, self.folds)

    def training_scans(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.folds != fold)

    def validation_scans(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.folds == fold)

    def loss_weights(self, fold: int) -> np.ndarray:
        """(N,) weights under which classes count equally, and so do a class's subjects.

        They average 1 over the fold's training scans, and are 0 for the others.
        """
        training = self.training_scans(fold)
        labels = self.labels[training]
        _, subjects, scan_counts = np.unique(self.subjects[training], return_inverse=True, return_counts=True)
        share = 1 / scan_counts[subjects]
        share /= np.bincount(labels, share)[labels]
        weights = np.zeros(len(self.labels))
        weights[training] = share / share.mean()
        return weights
