"""Bootstrap bias-corrected cross-validation (Tsamardinos, Greasidou and Borboudakis 2018).

Each resample of the subjects picks its own winner, which is then scored on the subjects that the
resample left out. No model is trained again: only out-of-fold predictions are resampled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from adtune.evaluation.intervals import SHOWN_METRICS, TAIL, auc_interval, recall_interval, resample
from adtune.evaluation.metrics import resampled_scores, score
from adtune.evaluation.results import Corrected, Estimate, Scores

RESAMPLES = 2000


@dataclass(frozen=True)
class Bootstrap:
    """R resamples of S subjects, in each of which one of T trials won."""

    labels: np.ndarray  # (S,)
    left_out: np.ndarray  # (S, R), 1 for a subject that was not drawn
    full: np.ndarray  # (T,) the ranking metric on all subjects
    drawn: np.ndarray  # (T, R) the ranking metric on the drawn subjects
    winners: Mapping[str, np.ndarray]  # each shown metric (R,) of the resample's winner, on those left out


def bootstrap(
    labels: np.ndarray, trials: Sequence[np.ndarray], metric: str, *, seed: int, resamples: int = RESAMPLES
) -> Bootstrap:
    """``trials`` holds the last out-of-fold probabilities (S, classes) of complete and pruned trials.

    Leaving out the pruned ones would keep only trials that all the subjects, left out or not, had favoured.
    """
    counts = resample(labels, resamples, seed=seed)
    scorable = np.all([(counts[labels == label] == 0).any(axis=0) for label in np.unique(labels)], axis=0)
    counts = np.ascontiguousarray(counts[:, scorable])
    left_out = (counts == 0).astype(counts.dtype)
    drawn = np.array([resampled_scores(metric, labels, trial, counts) for trial in trials])
    picks = drawn.argmax(axis=0)
    winners = {shown: np.empty(len(picks)) for shown in SHOWN_METRICS}
    for pick in np.unique(picks):
        won = picks == pick
        for shown, values in winners.items():
            values[won] = resampled_scores(shown, labels, trials[pick], left_out[:, won])
    full = np.array([score(metric, labels, trial) for trial in trials])
    return Bootstrap(labels, left_out, full, drawn, winners)


def corrected_score(draws: Bootstrap) -> Corrected:
    """Each interval is at least as wide as a fixed model's would be, since near 1 the resamples all agree."""
    sizes = np.bincount(draws.labels)
    balanced, auc = (_estimate(draws.winners[shown]) for shown in SHOWN_METRICS)
    fixed_balanced = recall_interval(np.full(len(sizes), balanced.value), sizes)
    fixed_auc = auc_interval(auc.value, sizes)
    return Corrected(
        balanced_accuracy=balanced.value,
        low=min(balanced.low, fixed_balanced.low),
        high=max(balanced.high, fixed_balanced.high),
        auc=auc.value,
        auc_low=min(auc.low, fixed_auc.low),
        auc_high=max(auc.high, fixed_auc.high),
        candidates=len(draws.full),
    )


def corrected_difference(draws: Bootstrap, baseline: np.ndarray) -> Scores:
    """Each resample's winner minus a baseline's (S, classes) predictions, on the same left-out subjects."""
    differences = (
        draws.winners[shown] - resampled_scores(shown, draws.labels, baseline, draws.left_out)
        for shown in SHOWN_METRICS
    )
    return Scores(*map(_estimate, differences))


def possibly_best(draws: Bootstrap, among: Sequence[int]) -> list[int]:
    """Those of the trials ``among`` that trail the best of them by no more than chance can explain.

    A trial is compared with the luckiest of all its rivals in each resample, not with the winner alone:
    the winner leads partly because it was the luckiest.
    """
    full = draws.full[list(among)]
    luck = draws.drawn[list(among)] - full[:, None]
    margins = np.quantile(luck.max(axis=0) - luck, 1 - 2 * TAIL, axis=1)
    return [index for index, close in zip(among, full.max() - full <= margins, strict=True) if close]


def _estimate(values: np.ndarray) -> Estimate:
    low, high = np.quantile(values, [TAIL, 1 - TAIL])
    return Estimate(float(values.mean()), float(low), float(high))
