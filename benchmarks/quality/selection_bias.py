"""The error of the winner's score, before and after correction, over simulated searches.

    python -m benchmarks.quality.selection_bias [--searches 200] [--nested 100]

The sampler and the pruning rule are adtune's own, so run this again when either changes. Each row has
``--searches``. With signal, the first ``--nested`` of them also get nested cross-validation, which costs
five more searches each. A search takes about 0.3 s.
"""

import argparse
from dataclasses import replace

import numpy as np

from tests.support.selection_errors import Outcome, outcomes
from tests.support.simulated_search import Scenario

WORKERS = (1, 16)
SCENARIOS = {
    "no signal": Scenario(),
    "weak": Scenario(effect=1),
    "few good settings": Scenario(effect=1.3, reach=0.2, signal_reach=0.15),
    "strong": Scenario(effect=1.6),
}
COLUMNS = ("truth", "naive bias", "bias", "std. error", "RMSE", "covered", "bal. bias", "bal. cov.")
COLUMNS += ("> chance", "RMSE there", "nested bias", "nested RMSE")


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
