"""Trials stored by adtune 0.2.0 and earlier, whose AUCs were pooled over the folds."""

from dataclasses import replace

import numpy as np

from adtune.metrics import score
from adtune.workspace.searches.records import SearchRecord, TrialRecord


def scores_by_epoch(search: SearchRecord, predictions: np.ndarray) -> list[float | None]:
    """The search's metric for out-of-fold ``predictions`` (epochs, subjects, classes)."""
    labels, folds = np.array(search.labels), np.array(search.folds)
    return [score(search.metric, labels, epoch, folds) for epoch in predictions]


def rescored(search: SearchRecord, record: TrialRecord, predictions: np.ndarray | None) -> TrialRecord:
    """A failed trial has no predictions, so its scores are unknown."""
    if predictions is None:
        return replace(record, scores=[None] * len(record.scores))
    scores = scores_by_epoch(search, predictions)
    return replace(record, score=scores[-1], scores=scores)
