"""The winner's score without the gain that came from picking it.

This is bootstrap bias-corrected cross-validation, BBC-CV (Tsamardinos, Greasidou and Borboudakis 2018).
Each resample of the subjects picks its own winner, which is scored on the subjects that it left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from adtune.evaluation.intervals import (
    SHOWN_METRICS,
    TAIL,
    auc_interval,
    class_sizes,
    paired_difference,
    recall_interval,
    resample,
)
from adtune.evaluation.results import Corrected, Estimate, Scores
from adtune.metrics import resampled_scores, score

RESAMPLES = 2000


@dataclass(frozen=True)
class Bootstrap:
    """R resamples of S subjects, in each of which one of T trials won."""

    labels: np.ndarray  # (S,)
    folds: np.ndarray  # (S,)
    best: np.ndarray  # (S, classes) the predictions of the search's winner
    left_out: np.ndarray  # (S, R), 1 for a subject that was not drawn
    full: np.ndarray  # (T,) the ranking metric on all subjects
    drawn: np.ndarray  # (T, R) the ranking metric on the drawn subjects
    winners: Mapping[str, np.ndarray]  # (R,) of each resample's winner on those left out, by shown metric


def bootstrap(
    labels: np.ndarray,
    folds: np.ndarray,
    trials: Sequence[np.ndarray],
    metric: str,
    *,
    winner: int,
    seed: int,
    resamples: int = RESAMPLES,
    picked_pooled: bool = False,
) -> Bootstrap:
    """``trials`` holds each complete or pruned trial's last out-of-fold probabilities (S, classes), in order.

    Leaving out the pruned ones would keep only trials that all the subjects, left out or not, had favoured.
    ``winner`` is the position of the one that the search picked. If it was ``picked_pooled`` over the folds,
    as before version 0.3.0, so are the resamples' winners.
    """
    counts = resample(np.zeros_like(labels), resamples, seed=seed)
    left_out = (counts == 0).astype(counts.dtype)
    # Among a few subjects, a resample may leave no two classes to compare in any fold.
    aucs = [resampled_scores("auc", labels, trials[winner], each, folds) for each in (counts, left_out)]
    scorable = np.isfinite(aucs).all(axis=0)
    counts, left_out = (np.ascontiguousarray(each[:, scorable]) for each in (counts, left_out))
    ranking_folds = None if picked_pooled else folds
    drawn = np.array([resampled_scores(metric, labels, trial, counts, ranking_folds) for trial in trials])
    picks = drawn.argmax(axis=0)
    winners = {shown: np.empty(len(picks)) for shown in SHOWN_METRICS}
    for pick in np.unique(picks):
        won = picks == pick
        for shown, values in winners.items():
            values[won] = resampled_scores(shown, labels, trials[pick], left_out[:, won], folds)
    full = np.array([score(metric, labels, trial, ranking_folds) for trial in trials])
    return Bootstrap(labels, folds, trials[winner], left_out, full, drawn, winners)


def corrected_score(draws: Bootstrap) -> Corrected:
    """Each interval is at least as wide as a fixed model's would be, since near 1 the resamples all agree."""
    sizes = class_sizes(draws.labels, draws.best.shape[1], draws.folds)
    balanced, auc = (_estimate(draws.winners[shown]) for shown in SHOWN_METRICS)
    # With one trial nothing was picked, and the resamples' mean is its own score plus noise.
    own = [score(shown, draws.labels, draws.best, draws.folds) for shown in SHOWN_METRICS]
    balanced_value, auc_value = np.array(own if len(draws.full) == 1 else [balanced.value, auc.value])
    fixed_balanced = recall_interval(np.full(sizes.shape[1], balanced_value), sizes.sum(axis=0))
    fixed_auc = auc_interval(auc_value, sizes)
    return Corrected(
        balanced_accuracy=float(balanced_value),
        low=max(min(balanced.low, fixed_balanced.low), 0),
        high=min(max(balanced.high, fixed_balanced.high), 1),
        auc=float(auc_value),
        auc_low=min(auc.low, fixed_auc.low),
        auc_high=max(auc.high, fixed_auc.high),
        candidates=len(draws.full),
    )


def corrected_difference(draws: Bootstrap, baseline: np.ndarray) -> Scores:
    """Each resample's winner minus a baseline's (S, classes) predictions, on the same left-out subjects.

    As for the score itself, the margins are at least those that a fixed model would have.
    """
    fixed_differences = paired_difference(draws.labels, draws.best, baseline, draws.folds)

    def difference(shown: str) -> Estimate:
        theirs = resampled_scores(shown, draws.labels, baseline, draws.left_out, draws.folds)
        drawn = _estimate(draws.winners[shown] - theirs)
        fixed: Estimate = getattr(fixed_differences, shown)
        value = fixed.value if len(draws.full) == 1 else drawn.value
        shift = value - fixed.value
        return Estimate(value, min(drawn.low, fixed.low + shift), max(drawn.high, fixed.high + shift))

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


def _estimate(values: np.ndarray) -> Estimate:
    return Estimate(float(values.mean()), *np.quantile(values, [TAIL, 1 - TAIL]).tolist())
