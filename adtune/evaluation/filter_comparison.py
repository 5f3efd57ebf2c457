"""How much each filter changes a scan, and whether the filters' scores really differ."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import permutation_test
from skimage.metrics import structural_similarity

from adtune.preprocessing.filters import apply_filter
from adtune.settings import Filter

_LEVEL = 0.05


@dataclass(frozen=True)
class FilterDifference:
    better: str
    worse: str
    balanced_accuracy: float  # The better one's lead
    p: float  # Holm-adjusted for the number of pairs
    exceeds_noise: bool


@dataclass(frozen=True)
class FilterComparison:
    task: str
    ranking: tuple[str, ...]  # By out-of-fold balanced accuracy, best first
    differences: tuple[FilterDifference, ...]


def mean_ssim(scans: Iterable[np.ndarray], filters: Mapping[str, Filter]) -> dict[str, float]:
    """Each filter's structural similarity to the unfiltered scan, with Wang et al.'s Gaussian window."""
    similarities = [
        [
            structural_similarity(
                scan,
                apply_filter(scan, spec),
                data_range=np.ptp(scan),
                gaussian_weights=True,
                use_sample_covariance=False,
                win_size=min(11, (min(scan.shape) - 1) | 1),
            )
            for spec in filters.values()
        ]
        for scan in scans
    ]
    return dict(zip(filters, np.mean(similarities, axis=0).tolist(), strict=True))


def compare_filters(task: str, labels: np.ndarray, predictions: Mapping[str, np.ndarray]) -> FilterComparison:
    """``predictions`` are each filter's (S, classes) probabilities for the same subjects."""
    counts = np.bincount(labels)
    # Each subject's share of the balanced accuracy.
    shares = {
        name: (probabilities.argmax(axis=1) == labels) / (len(counts) * counts[labels])
        for name, probabilities in predictions.items()
    }
    ranking = tuple(sorted(shares, key=lambda name: -shares[name].sum()))
    pairs = list(combinations(ranking, 2))
    leads = [shares[better] - shares[worse] for better, worse in pairs]
    adjusted = _holm(np.array([_paired_p(lead) for lead in leads]))
    differences = (
        FilterDifference(better, worse, float(lead.sum()), p, p < _LEVEL)
        for (better, worse), lead, p in zip(pairs, leads, adjusted.tolist(), strict=True)
    )
    return FilterComparison(task, ranking, tuple(differences))


def _paired_p(lead: np.ndarray) -> float:
    """If two filters are equally good, each subject's two results might as well be swapped."""
    discordant = lead[lead != 0]
    if len(discordant) < 2:
        return 1.0
    test = permutation_test(
        (discordant,),
        np.sum,
        permutation_type="samples",
        vectorized=True,
        random_state=np.random.default_rng(0),
    )
    return float(test.pvalue)


def _holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)
