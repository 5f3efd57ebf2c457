"""What the driver and a worker tell each other. Nothing here names a subject or a file."""

from dataclasses import dataclass, field

import numpy as np

from adtune.training.data.fold_data import FoldData
from adtune.tuning.options import RunOptions
from adtune.tuning.search.listeners import EpochReport, FoldProgress


@dataclass(frozen=True, kw_only=True)
class Objective:
    """What all trials of a search share. ``labels`` and ``folds`` are (subjects,)."""

    id: str
    metric: str
    seed: int
    classes: int
    labels: np.ndarray
    folds: np.ndarray
    scan_subjects: np.ndarray  # (scans,) indices into the subjects

    def fold_data(self, scans: np.ndarray, name: str) -> FoldData:
        """``name`` tells these filtered ``scans`` from the search's others."""
        own = self.scan_subjects
        return FoldData(scans, self.labels[own], own, self.folds[own], self.classes, f"{self.id}/{name}")


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """What a worker needs for a trial, beside its settings and scans."""

    objective: Objective
    options: RunOptions = field(default_factory=RunOptions)
    threads: int = 1
    gpus: float = 0  # The trial's share of a GPU
    memory: int | None = None  # Bytes that it may use without one


@dataclass(frozen=True, kw_only=True)
class EpochResult:
    """An epoch's result. ``interruptible`` is false for folds that ran one after another."""

    report: EpochReport
    # (subjects, classes), out of fold. Tune takes each report's repr, even with its debug log off.
    predictions: np.ndarray = field(repr=False)
    fold_scores: list[float | None]
    slice_confusion: list[list[int]] | None = None
    interruptible: bool = True


@dataclass(frozen=True)
class Failure:
    reason: str


Message = EpochResult | FoldProgress | Failure


@dataclass(frozen=True, kw_only=True)
class WorkerInfo:
    """What a worker reports while it has no scans to train on."""

    node: str
    host: str
    pid: int
    version: str
    has_gpu: bool
