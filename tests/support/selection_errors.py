"""The error of the winner's score in simulated searches, before and after correction."""

from dataclasses import astuple, dataclass

import numpy as np
from joblib import Parallel, delayed

from adtune.evaluation.correction import bootstrap, corrected_difference, corrected_score
from adtune.workspace.searches.records import leading_trial
from tests.support.simulated_search import Scenario, simulate

FIRST_SEED = 10_000


@dataclass(frozen=True)
class Outcome:
    """One search, or arrays of many. Errors are of AUCs against the truth, unless they say otherwise."""

    truth: float
    naive_error: float
    error: float
    covered: float
    balanced_error: float
    balanced_covered: float
    better_than_chance: float
    nested_error: float


def outcome(scenario: Scenario, seed: int, *, nested: bool) -> Outcome:
    search = simulate(scenario, seed, nested=nested)
    best = leading_trial(search.records)
    winner = search.records.index(best)
    draws = bootstrap(
        search.labels, search.folds, search.predictions, "auc", winner=winner, seed=seed, resamples=500
    )
    corrected = corrected_score(draws)
    auc, balanced_accuracy = search.fresh if scenario.effect else (0.5, 0.5)
    return Outcome(
        truth=auc,
        naive_error=best.score - auc,
        error=corrected.auc - auc,
        covered=corrected.auc_low <= auc <= corrected.auc_high,
        balanced_error=corrected.balanced_accuracy - balanced_accuracy,
        balanced_covered=corrected.low <= balanced_accuracy <= corrected.high,
        better_than_chance=corrected_difference(draws, np.full_like(draws.best, 0.5)).auc.low > 0,
        nested_error=search.nested - auc if nested else np.nan,
    )


def outcomes(scenario: Scenario, searches: int, *, nested: int = 0, jobs: int = 1) -> Outcome:
    work = (delayed(outcome)(scenario, FIRST_SEED + n, nested=n < nested) for n in range(searches))
    return Outcome(*np.array([astuple(each) for each in Parallel(jobs)(work)], float).T)
