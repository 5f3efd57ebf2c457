"""The error of the winner's score, before and after correction, over simulated searches.

    python -m benchmarks.selection_bias [--searches 200] [--nested 100]

The sampler and the pruning rule are adtune's own, so run this again when either changes. Each row has
``--searches``. With signal, the first ``--nested`` of them also get nested cross-validation, which costs
five more searches each. A search takes about 0.3 s.
"""

import argparse
from dataclasses import astuple, dataclass, replace

import numpy as np
from joblib import Parallel, delayed

from adtune.evaluation.correction import bootstrap, corrected_difference, corrected_score
from adtune.workspace.ledger_records import leading_trial
from benchmarks.simulated_search import Scenario, simulate

FIRST_SEED = 10_000
WORKERS = (1, 16)
SCENARIOS = {
    "no signal": Scenario(),
    "weak": Scenario(effect=1),
    "few good settings": Scenario(effect=1.3, reach=0.2, signal_reach=0.15),
    "strong": Scenario(effect=1.6),
}
COLUMNS = ("truth", "naive bias", "bias", "std. error", "RMSE", "covered", "bal. bias", "bal. cov.")
COLUMNS += ("> chance", "RMSE there", "nested bias", "nested RMSE")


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


def row(found: Outcome) -> list[float]:
    figures = [found.truth.mean(), found.naive_error.mean(), found.error.mean()]
    figures += [found.error.std() / np.sqrt(len(found.error)), _rms(found.error), found.covered.mean()]
    figures += [found.balanced_error.mean(), found.balanced_covered.mean(), found.better_than_chance.mean()]
    if (both := np.isfinite(found.nested_error)).any():
        figures += [_rms(found.error[both]), found.nested_error[both].mean(), _rms(found.nested_error[both])]
    return figures


def _rms(errors: np.ndarray) -> float:
    return np.sqrt(np.mean(errors**2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=200)
    parser.add_argument("--nested", type=int, default=100)
    options = parser.parse_args()
    print(f"{'':18} workers", *(f"{column:>11}" for column in COLUMNS))
    for title, scenario in SCENARIOS.items():
        for workers in WORKERS:
            nested = options.nested if scenario.effect else 0
            found = outcomes(replace(scenario, workers=workers), options.searches, nested=nested, jobs=-1)
            print(f"{title:18} {workers:7}", *(f"{figure:11.3f}" for figure in row(found)), flush=True)


if __name__ == "__main__":
    main()
