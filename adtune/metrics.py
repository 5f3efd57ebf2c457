"""The metrics that trials are ranked by, for one sample of subjects or for many resamples at once.

Labels are (S,) class indices and probabilities are (S, classes). The predicted class is the most probable.

Out-of-fold predictions come with their ``folds`` (S,). Each fold's network has an offset and a scale of its
own, so the AUC compares only subjects of the same fold, and is the mean over the folds.
"""

import numpy as np

from adtune.errors import InputError, suggestion

METRICS = ("auc", "balanced_accuracy", "accuracy")


def check_metric(metric: str) -> str:
    if metric not in METRICS:
        raise InputError(f"Unknown metric '{metric}'. {suggestion(metric, METRICS)}")
    return metric


def score(
    metric: str, labels: np.ndarray, probabilities: np.ndarray, folds: np.ndarray | None = None
) -> float | None:
    """None when a class that the metric needs has no subject, or a probability is not finite."""
    if not np.isfinite(probabilities).all():
        return None
    value = resampled_scores(metric, labels, probabilities, np.ones((len(labels), 1)), folds)[0]
    return None if np.isnan(value) else float(value)


def resampled_scores(
    metric: str,
    labels: np.ndarray,
    probabilities: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray | None = None,
) -> np.ndarray:
    """The metric (R,) in resamples that hold each subject ``counts`` (S, R) times. NaN where undefined."""
    check_metric(metric)
    labels, probabilities = np.asarray(labels), np.asarray(probabilities)
    classes = probabilities.shape[1]
    with np.errstate(invalid="ignore"):
        if metric == "auc":
            members = fold_members(folds, len(labels))
            aucs = [_mean_auc(labels == c, probabilities[:, c], counts, members) for c in positives(classes)]
            return np.mean(aucs, axis=0)
        correct = probabilities.argmax(axis=1) == labels
        groups = (
            np.ones((1, len(labels)), bool) if metric == "accuracy" else np.eye(classes, dtype=bool)[labels].T
        )
        return np.mean((groups & correct) @ counts / (groups @ counts), axis=0)


def positives(classes: int) -> range:
    """The classes that each have an AUC against the rest. Of two, the second's would repeat the first's."""
    return range(classes if classes > 2 else 1)


def fold_members(folds: np.ndarray | None, subjects: int) -> list[np.ndarray]:
    """Each fold's subjects, as indices. Without folds, one model scored them all."""
    if folds is None:
        return [np.arange(subjects)]
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]


def _mean_auc(
    positive: np.ndarray, values: np.ndarray, counts: np.ndarray, members: list[np.ndarray]
) -> np.ndarray:
    """Over the folds that have a pair to compare."""
    aucs = np.array([_auc(positive[own], values[own], counts[own]) for own in members])
    return np.nansum(aucs, axis=0) / np.isfinite(aucs).sum(axis=0)


def _auc(positive: np.ndarray, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The share of (positive, negative) pairs that are in the right order. A tie counts half."""
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(values[negatives])]
    below = np.zeros((len(negatives) + 1, counts.shape[1]), counts.dtype)
    np.cumsum(counts[negatives], axis=0, out=below[1:])
    first = np.searchsorted(values[negatives], values[positive], side="left")
    last = np.searchsorted(values[negatives], values[positive], side="right")
    weights = counts[positive]
    ordered = (weights * (below[first] + below[last])).sum(axis=0, dtype=np.float64) / 2
    return ordered / (weights.sum(axis=0, dtype=np.float64) * below[-1])


def by_subject(scan_probabilities: np.ndarray, scan_subjects: np.ndarray) -> np.ndarray:
    """Average (N, classes) over each subject's scans. ``scan_subjects`` (N,) holds every index below S."""
    scans = np.bincount(scan_subjects)
    totals = np.zeros((len(scans), scan_probabilities.shape[1]))
    np.add.at(totals, scan_subjects, scan_probabilities)
    return totals / scans[:, None]


def confusion(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Counts (classes, classes). Rows are actual classes and columns are predicted ones."""
    classes = probabilities.shape[1]
    cells = np.asarray(labels) * classes + probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)
