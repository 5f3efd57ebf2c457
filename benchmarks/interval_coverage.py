"""How often the test set's 95% intervals hold the truth, for few subjects.

    python -m benchmarks.interval_coverage [--draws 1000]

A model's output is normal within each class, so its true AUC and balanced accuracy are known. A second
model, with correlated errors and the same skill, gives paired differences whose true value is zero.
"""

import argparse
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws = parser.parse_args().draws
    print("subjects  true AUC", *(f"{column:>20}" for column in COLUMNS))
    for sizes in ((10, 10), (4, 12), (30, 30)):
        for auc in (0.5, 0.8, 0.95, 0.99):
            shares = coverage(sizes, auc, draws)
            print(f"{sizes[0]:3} + {sizes[1]:<3} {auc:8.2f}", *(f"{share:20.1%}" for share in shares))


if __name__ == "__main__":
    main()
