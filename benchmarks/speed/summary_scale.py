"""The time and memory of the baselines and the correction as the cohort grows, at 79x95x69.

    python -m benchmarks.speed.summary_scale [--subjects 300 3000] [--trials 100]

Scans are made in memory, so reading them from disk is not counted.
"""

import argparse
import resource
import time

import numpy as np

from adtune.evaluation.baselines import BaselineInputs, coarse_voxels, cross_validate, voxel_products
from adtune.evaluation.correction import bootstrap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, nargs="+", default=[300, 3000])
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    noise = random.random(2 * 79 * 95 * 69, np.float32)
    print("subjects  baselines, s  correction, s  peak memory, MB")
    for subjects in sorted(options.subjects):
        people = np.arange(subjects)
        labels, folds = people % 2, people % 5
        scans = (noise[start:][: noise.size // 2].reshape(79, 95, 69) for start in people * 101)
        start = time.perf_counter()
        products = voxel_products(map(coarse_voxels, scans), people)
        sexes, sites = random.choice(["F", "M"], subjects), random.integers(60, size=subjects).astype(str)
        cross_validate(BaselineInputs(random.normal(75, 7, subjects), sexes, sites, products), labels, folds)
        fitted = time.perf_counter()
        bootstrap(
            labels, folds, list(random.dirichlet([1, 1], (options.trials, subjects))), "auc", winner=0, seed=0
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{subjects:8} {fitted - start:13.1f} {time.perf_counter() - fitted:14.1f} {peak:16.0f}")


if __name__ == "__main__":
    main()
