"""How often intervals hold the truth, for a model whose output is normal within each class."""

from statistics import NormalDist

import numpy as np
from scipy.special import expit

from adtune.evaluation.intervals import paired_difference, scores_of

COLUMNS = ("balanced accuracy", "AUC", "difference in b. a.", "difference in AUC")


def coverage(sizes: tuple[int, int], auc: float, draws: int) -> np.ndarray:
    """The share of intervals that hold the truth, for each of ``COLUMNS``."""
    random = np.random.default_rng(0)
    separation = NormalDist().inv_cdf(auc) * np.sqrt(2)
    truths = (NormalDist().cdf(separation / 2), auc, 0, 0)
    labels = np.repeat([0, 1], sizes)
    held = []
    for _ in range(draws):
        errors = random.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], len(labels)).T
        first, second = (expit(np.outer(separation * (0.5 - labels) + error, [1, -1])) for error in errors)
        scores, difference = scores_of(labels, first), paired_difference(labels, first, second)
        found = (scores.balanced_accuracy, scores.auc, difference.balanced_accuracy, difference.auc)
        held.append([each.low <= truth <= each.high for each, truth in zip(found, truths, strict=True)])
    return np.mean(held, axis=0)
