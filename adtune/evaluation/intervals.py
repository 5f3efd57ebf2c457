"""95% intervals for one fixed model's scores, which stay sound for 20 subjects and for perfect scores.

A bootstrap's interval does neither: it shrinks to a point when every subject is classified correctly.
Out-of-fold predictions come with their ``folds``, as in ``metrics``.
"""

from statistics import NormalDist

import numpy as np
from scipy.special import betaincinv

from adtune.evaluation.results import Estimate, Scores
from adtune.metrics import confusion, fold_members, resampled_scores, score

TAIL = 0.025
SHOWN_METRICS = ("balanced_accuracy", "auc")

_Z = NormalDist().inv_cdf(1 - TAIL)
_AUC_GRID = np.linspace(0, 1, 4001)
# A few subjects on whom two models agree do not show that the models always agree.
_MAX_CORRELATION = 0.9


def scores_of(labels: np.ndarray, probabilities: np.ndarray, folds: np.ndarray | None = None) -> Scores:
    """Balanced accuracy and AUC of (S,) labels and (S, classes) probabilities."""
    matrix = confusion(labels, probabilities)
    sizes = matrix.sum(axis=1)
    if not sizes.all() or not np.isfinite(probabilities).all():
        return Scores(None, None)
    if (probabilities == probabilities[0]).all():  # One answer for everybody scores chance, exactly.
        return Scores(*(Estimate(value, value, value) for value in (1 / len(sizes), 0.5)))
    auc = score("auc", labels, probabilities, folds)
    return Scores(
        recall_interval(matrix.diagonal() / sizes, sizes),
        None if auc is None else auc_interval(auc, class_sizes(labels, len(sizes), folds)),
    )


def class_sizes(labels: np.ndarray, classes: int, folds: np.ndarray | None) -> np.ndarray:
    """(folds, classes) counts of subjects."""
    return np.array([np.bincount(labels[own], minlength=classes) for own in fold_members(folds, len(labels))])


def recall_interval(recalls: np.ndarray, sizes: np.ndarray) -> Estimate:
    """The mean recall: each class's Clopper-Pearson interval, with the margins added in squares."""
    hits, misses = recalls * sizes, (1 - recalls) * sizes
    low = np.where(hits > 0, betaincinv(hits, misses + 1, TAIL), 0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - TAIL), 1)
    mean = float(recalls.mean())
    below, above = (float(np.linalg.norm(end - recalls)) / len(sizes) for end in (low, high))
    return Estimate(mean, mean - below, mean + above)


def auc_interval(auc: float, sizes: np.ndarray) -> Estimate:
    """The true AUCs that ``auc`` lies within 1.96 standard errors of, each with its own standard error.

    ``sizes`` is (folds, classes). A fold's variance is Hanley and McNeil's, made symmetric in the two groups.
    For three classes it is that of the smallest class against the rest, which errs on the wide side for a
    mean of three AUCs.
    """
    sizes = sizes[np.count_nonzero(sizes, axis=1) > 1]
    subjects = sizes.sum(axis=1, keepdims=True)
    positives = np.where(sizes > 0, sizes, subjects).min(axis=1, keepdims=True)
    pairs = positives * (subjects - positives)
    true = _AUC_GRID
    shared = (subjects / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    error = np.sqrt((true * (1 - true) * (1 + shared) / pairs).sum(axis=0)) / len(sizes)
    continuity = 0.5 / pairs.sum()
    plausible = np.append(true[np.abs(true - auc) - continuity <= _Z * error], auc)
    return Estimate(float(auc), float(plausible.min()), float(plausible.max()))


def paired_difference(
    labels: np.ndarray, first: np.ndarray, second: np.ndarray, folds: np.ndarray | None = None
) -> Scores:
    """The scores of ``first`` minus those of ``second``, two (S, classes) predictions of the same subjects.

    The margins of the two separate intervals are combined, less what the two scores' correlation over
    resampled subjects says that they share.
    """
    ours, theirs = scores_of(labels, first, folds), scores_of(labels, second, folds)
    if ours.auc is None or theirs.auc is None:
        return Scores(None, None)
    counts = resample(labels, 500, seed=0)

    def difference(metric: str) -> Estimate:
        a, b = getattr(ours, metric), getattr(theirs, metric)
        drawn = np.array([resampled_scores(metric, labels, each, counts, folds) for each in (first, second)])
        shared = _correlation(*drawn[:, np.isfinite(drawn).all(axis=0)])

        def margin(x: float, y: float) -> float:
            return float(np.sqrt(x**2 + y**2 - 2 * shared * x * y))

        value = a.value - b.value
        below, above = margin(a.value - a.low, b.high - b.value), margin(a.high - a.value, b.value - b.low)
        return Estimate(value, value - below, value + above)

    return Scores(*map(difference, SHOWN_METRICS))


def resample(groups: np.ndarray, resamples: int, *, seed: int) -> np.ndarray:
    """How often (S, resamples) each subject is drawn, with replacement and within its group (S,)."""
    random = np.random.default_rng(seed)
    counts = np.zeros((len(groups), resamples), np.float32)
    for group, size in zip(*np.unique(groups, return_counts=True), strict=True):
        counts[groups == group] = random.multinomial(size, np.full(size, 1 / size), resamples).T
    return counts


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    if np.ptp(a) == 0 or np.ptp(b) == 0:
        return 0.0
    return min(float(np.corrcoef(a, b)[0, 1]), _MAX_CORRELATION)
