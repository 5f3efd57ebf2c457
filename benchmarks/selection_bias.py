"""The bias of the winner's score, before and after correction, over simulated searches.

    python -m benchmarks.selection_bias [--searches 500] [--variants 100]

The sampler and the pruning rule are adtune's own, so run this again when either changes. A search takes
about 0.3 s. The first row has ``--searches`` of them, and each other row ``--variants``.
"""

import argparse
from dataclasses import astuple, dataclass

import numpy as np

from adtune.evaluation.correction import bootstrap, corrected_score
from adtune.workspace.ledger_records import leading_trial
from benchmarks.simulated_search import Scenario, simulate

FIRST_SEED = 10_000
VARIANTS = {
    "no signal, random settings": Scenario(adaptive=False),
    "no signal, untrained models": Scenario(rate=0),
    "weak signal": Scenario(effect=1),
    "strong signal": Scenario(effect=2),
}


@dataclass(frozen=True)
class Outcome:
    """One search, or the mean of many. Figures are AUCs unless they say otherwise."""

    truth: float
    naive: float
    bootstrap: float
    corrected: float
    covered: float
    balanced_accuracy: float
    balanced_accuracy_covered: float


def outcome(scenario: Scenario, seed: int) -> Outcome:
    search = simulate(scenario, seed)
    best = leading_trial(search.records)
    winner = search.records.index(best)
    draws = bootstrap(search.labels, search.predictions, "auc", winner=winner, seed=seed, resamples=500)
    corrected = corrected_score(draws)
    auc, balanced_accuracy = search.fresh if scenario.effect else (0.5, 0.5)
    return Outcome(
        truth=auc,
        naive=best.score,
        bootstrap=corrected.auc + corrected.auc_discount,
        corrected=corrected.auc,
        covered=corrected.auc_low <= auc <= corrected.auc_high,
        balanced_accuracy=corrected.balanced_accuracy,
        balanced_accuracy_covered=corrected.low <= balanced_accuracy <= corrected.high,
    )


def mean_outcome(scenario: Scenario, searches: int) -> Outcome:
    outcomes = [astuple(outcome(scenario, FIRST_SEED + index)) for index in range(searches)]
    return Outcome(*np.mean(outcomes, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=500)
    parser.add_argument("--variants", type=int, default=100)
    options = parser.parse_args()
    rows = [("no signal", Scenario(), options.searches)]
    rows += [(title, scenario, options.variants) for title, scenario in VARIANTS.items()]
    columns = ("searches", "true AUC", "naive", "bootstrap", "corrected", "covered", "bal. acc.", "covered")
    print(" " * 28, *(f"{column:>9}" for column in columns))
    for title, scenario, searches in rows:
        if searches:
            figures = astuple(mean_outcome(scenario, searches))
            print(f"{title:28} {searches:9}", *(f"{figure:9.3f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
