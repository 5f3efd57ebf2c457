"""The winner's score without the gain that came from picking it.

The first step is bootstrap bias-corrected cross-validation (Tsamardinos, Greasidou and Borboudakis 2018).
Each resample of the subjects picks its own winner, which is scored on the subjects that it left out.

Those subjects are not wholly unseen: TPE and pruning were steered by them, and their labels trained the
networks that scored the others. So the second step discounts what the winner has gained over the first
trials, which nothing had steered, unless that gain is large beside the luck that the resamples measured.
Nor does it leave the winner a higher score than its own, which resamples won by other trials could.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from adtune.evaluation.intervals import (
    SHOWN_METRICS,
    TAIL,
    auc_interval,
    paired_difference,
    recall_interval,
    resample,
)
from adtune.evaluation.results import Corrected, Estimate, Scores
from adtune.metrics import resampled_scores, score

RESAMPLES = 2000
UNSTEERED_TRIALS = 4  # No score steers their settings, and pruning lets them run to their end.
# A gain below this many times the measured luck counts for nothing. See benchmarks/selection_bias.py.
LUCK_FACTOR = 3.0


@dataclass(frozen=True)
class Bootstrap:
    """R resamples of S subjects, in each of which one of T trials won. Mappings are by shown metric."""

    labels: np.ndarray  # (S,)
    best: np.ndarray  # (S, classes) the predictions of the search's winner
    left_out: np.ndarray  # (S, R), 1 for a subject that was not drawn
    full: np.ndarray  # (T,) the ranking metric on all subjects
    drawn: np.ndarray  # (T, R) the ranking metric on the drawn subjects
    winners: Mapping[str, np.ndarray]  # (R,) of each resample's winner, on the subjects left out
    discounts: Mapping[str, float]


def bootstrap(
    labels: np.ndarray,
    trials: Sequence[np.ndarray],
    metric: str,
    *,
    winner: int,
    seed: int,
    resamples: int = RESAMPLES,
) -> Bootstrap:
    """``trials`` holds each complete or pruned trial's last out-of-fold probabilities (S, classes), in order.

    Leaving out the pruned ones would keep only trials that all the subjects, left out or not, had favoured.
    ``winner`` is the position of the one that the search picked.
    """
    counts = resample(labels, resamples, seed=seed)
    scorable = np.all([(counts[labels == label] == 0).any(axis=0) for label in np.unique(labels)], axis=0)
    counts = np.ascontiguousarray(counts[:, scorable])
    left_out = (counts == 0).astype(counts.dtype)
    drawn = np.array([resampled_scores(metric, labels, trial, counts) for trial in trials])
    picks = drawn.argmax(axis=0)
    full = {
        each: np.array([score(each, labels, trial) for trial in trials]) for each in {metric, *SHOWN_METRICS}
    }
    winners, discounts = {}, {}
    for shown in SHOWN_METRICS:
        winners[shown] = values = np.empty(len(picks))
        for pick in np.unique(picks):
            values[picks == pick] = resampled_scores(shown, labels, trials[pick], left_out[:, picks == pick])
        gain = values.mean() - full[shown][:UNSTEERED_TRIALS].mean()
        discount = _discount(gain, luck=full[shown][picks].mean() - values.mean())
        discounts[shown] = max(discount, float(values.mean() - full[shown][winner]))
    return Bootstrap(labels, trials[winner], left_out, full[metric], drawn, winners, discounts)


def corrected_score(draws: Bootstrap) -> Corrected:
    """Each interval is at least as wide as a fixed model's would be, since near 1 the resamples all agree."""
    sizes = np.bincount(draws.labels)
    balanced, auc = (_estimate(draws.winners[shown], draws.discounts[shown]) for shown in SHOWN_METRICS)
    fixed_balanced = recall_interval(np.full(len(sizes), balanced.value), sizes)
    fixed_auc = auc_interval(auc.value, sizes)
    return Corrected(
        balanced_accuracy=balanced.value,
        low=max(min(balanced.low, fixed_balanced.low), 0),
        high=min(max(balanced.high, fixed_balanced.high), 1),
        auc=auc.value,
        auc_low=max(min(auc.low, fixed_auc.low), 0),
        auc_high=min(max(auc.high, fixed_auc.high), 1),
        candidates=len(draws.full),
        balanced_accuracy_discount=draws.discounts["balanced_accuracy"],
        auc_discount=draws.discounts["auc"],
    )


def corrected_difference(draws: Bootstrap, baseline: np.ndarray) -> Scores:
    """Each resample's winner minus a baseline's (S, classes) predictions, on the same left-out subjects.

    As for the score itself, the margins are at least those that a fixed model would have.
    """
    fixed_differences = paired_difference(draws.labels, draws.best, baseline)

    def difference(shown: str) -> Estimate:
        theirs = resampled_scores(shown, draws.labels, baseline, draws.left_out)
        drawn = _estimate(draws.winners[shown] - theirs, draws.discounts[shown])
        fixed: Estimate = getattr(fixed_differences, shown)
        shift = drawn.value - fixed.value
        return Estimate(drawn.value, min(drawn.low, fixed.low + shift), max(drawn.high, fixed.high + shift))

    return Scores(*map(difference, SHOWN_METRICS))


def possibly_best(draws: Bootstrap, among: Sequence[int]) -> list[int]:
    """Those of the trials ``among`` that trail the best of them by no more than chance can explain.

    A trial is compared with the luckiest of all its rivals in each resample, not with the winner alone:
    the winner leads partly because it was the luckiest.
    """
    full = draws.full[list(among)]
    luck = draws.drawn[list(among)] - full[:, None]
    margins = np.quantile(luck.max(axis=0) - luck, 1 - 2 * TAIL, axis=1)
    return [index for index, close in zip(among, full.max() - full <= margins, strict=True) if close]


def _discount(gain: float, *, luck: float) -> float:
    """James-Stein shrinkage: all of a gain that luck could explain, and ever less of a larger one."""
    doubtful = LUCK_FACTOR * abs(luck)  # Near zero, the sign is the noise of resampling.
    return float(gain if abs(gain) <= doubtful else doubtful**2 / gain)


def _estimate(values: np.ndarray, discount: float) -> Estimate:
    """The interval spans the resamples both with the discount and without it."""
    low, high = np.quantile(values, [TAIL, 1 - TAIL]).tolist()
    return Estimate(float(values.mean()) - discount, min(low, low - discount), max(high, high - discount))
