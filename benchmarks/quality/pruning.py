"""What pruning rules save and cost, replayed over the curves in ``benchmarks/quality/curves``.

The cost is the AUC that the winner loses against the same search without pruning: on fresh subjects for
a phantom, and in cross-validation for real scans. Rules are compared on the cohorts for choosing; only the
shipped one is then judged on the others.
"""

import argparse
from itertools import product

import numpy as np

from adtune.tuning.search.pruning import DEFAULT_RULE, PruningRule
from adtune.tuning.space.files import load_space
from benchmarks.quality.replays import drawn, never, pruned_by, recordings, replay

TRIALS = load_space("default", "mci_nc", {}).trials
BUDGETS = (5, 10, 20, 40)
RUNGS = [(0.1,), (0.25,), (0.1, 0.25), (0.1, 0.5), (0.25, 0.5), (0.1, 0.25, 0.5), (0.125, 0.25, 0.5)]
RULES = [PruningRule(rungs=rungs, keep=keep) for rungs, keep in product(RUNGS, (0.1, 0.2, 0.3, 0.5))]


def outcome(trials, rule, seeds):
    """The mean share of the epochs that is spent, and the mean AUC that is lost."""
    results = []
    for seed in range(seeds):
        order = drawn(trials, TRIALS, seed)
        full, pruned = replay(order, never), replay(order, pruned_by(rule))
        share = sum(step.epochs for step in pruned) / sum(step.epochs for step in full)
        results.append((share, full[-1].quality - pruned[-1].quality))
    return np.mean(results, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare", action="store_true", help="rank other rules too")
    if parser.parse_args().compare:
        cohorts = recordings("choosing").values()
        means = {rule: np.mean([outcome(trials, rule, 40) for trials in cohorts], axis=0) for rule in RULES}
        print("Epochs  AUC lost  Rule (those that no other beats in both)")
        least = np.inf
        for rule, (share, loss) in sorted(means.items(), key=lambda item: item[1][0]):
            if loss < least:
                least = loss
                print(f"{share:6.0%} {loss:9.4f}  {rule}")
        print(f"\nThe winner's AUC by budget, unpruned\n{'Cohort':24}", *(f"{each:6}" for each in BUDGETS))
        for name, trials in recordings("choosing").items():
            searches = [replay(drawn(trials, max(BUDGETS), seed), never) for seed in range(200)]
            means = [np.mean([steps[budget - 1].quality for steps in searches]) for budget in BUDGETS]
            print(f"{name:24}", *(f"{mean:6.3f}" for mean in means))
    print(f"\n{DEFAULT_RULE}, {TRIALS} trials, 500 replays\n{'Cohort':40} Epochs  AUC lost")
    for purpose in ("choosing", "judging"):
        for name, trials in recordings(purpose).items():
            share, loss = outcome(trials, DEFAULT_RULE, 500)
            print(f"{f'{purpose}/{name}':40} {share:6.0%} {loss:9.4f}")


if __name__ == "__main__":
    main()
