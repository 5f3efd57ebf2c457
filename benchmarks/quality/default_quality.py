"""The default search against the papers' recipe and the linear baseline, on fresh synthetic cohorts.

Each cohort has 80 subjects a class, and its own people and pattern of lesions; none was used to choose the
defaults. Every model is scored by its AUC on 500 further subjects a class. The search is adtune's sampler,
pruning rule and training loop, one trial at a time, without Ray. A GPU is used if there is one; without
one, a cohort takes about ten minutes.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy.stats import sem

from adtune.evaluation.baselines import BaselineInputs, coarse_voxels, predict_baselines, voxel_products
from adtune.settings import Settings
from adtune.tuning.search.pruning import Curve, should_prune
from adtune.tuning.search.sampler import Sampler
from adtune.tuning.space.files import load_space
from adtune.workspace.searches.records import TrialRecord, leading_trial
from benchmarks.quality.datasets import phantom_dataset
from benchmarks.quality.record_curves import DEVICE, train


def default_search(dataset, task, seed):
    """The winner's settings and weights, and the share of the epochs that pruning left."""
    space = load_space("default", task, {})
    sampler = Sampler(space, seed=seed, trials=space.trials)
    records, curves = [], []
    for number in range(space.trials):
        params = sampler.ask()
        total = params["epochs"]
        scores, weights = train(
            dataset, params, stop=lambda scores, total=total: should_prune(Curve(scores, total), curves)
        )
        state = "complete" if len(scores) == total else "pruned"
        records.append(
            TrialRecord(number=number, state=state, params=params, epochs=len(scores), score=scores[-1])
        )
        sampler.tell(records[-1])
        curves.append(Curve(scores, total))
        if leading_trial(records) is records[-1]:
            winner = Settings.from_params(params), weights
    return winner, sum(len(curve.scores) for curve in curves) / sum(curve.epochs for curve in curves)


def papers_recipe(dataset, task):
    [params] = load_space("paper-filters", task, {"filter": "gaussian"}).grid(1)
    return Settings.from_params(params), train(dataset, params)[1]


def linear_baseline(dataset):
    everyone = np.arange(len(dataset.labels))
    unknown = np.full(len(everyone), "")
    products = voxel_products(map(coarse_voxels, dataset.scans), everyone)
    inputs = BaselineInputs(np.full(len(everyone), np.nan), unknown, unknown, products)
    known, new = np.split(everyone, [len(dataset.folds)])
    return predict_baselines(inputs, known, dataset.labels[known], new)["voxels"][:, 0]


def compare(task, seed, voxel_size):
    """The AUCs of the default search, the papers' recipe, the linear model and the ideal observer."""
    dataset = phantom_dataset(task, seed=seed, pattern=seed, voxel_size=voxel_size, fresh_per_class=500)
    winner, share = default_search(dataset, task, seed)
    networks = [dataset.fresh_scores(*model, DEVICE) for model in (winner, papers_recipe(dataset, task))]
    return [*map(dataset.auc, (*networks, linear_baseline(dataset), dataset.ideal)), share]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(41, 47)))
    parser.add_argument("--voxel-size", type=float, default=2.0)
    parser.add_argument("--jobs", type=int, default=1, help="cohorts at once, each in about 7 GB")
    options = parser.parse_args()
    print("Task    Seed  Default   Papers   Linear     Best   Epochs")
    tasks, rows = [("mci_nc", "ad_mci", "ad_nc")[seed % 3] for seed in options.seeds], []
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        results = pool.map(partial(compare, voxel_size=options.voxel_size), tasks, options.seeds)
        for task, seed, row in zip(tasks, options.seeds, results, strict=True):
            rows.append(row)
            print(f"{task:7} {seed:4}", *(f"{figure:8.4f}" for figure in row), flush=True)
    print(f"{'Mean':12}", *(f"{figure:8.4f}" for figure in np.mean(rows, axis=0)))
    for column, rival in ((1, "the papers' recipe"), (2, "the linear model")):
        leads = [row[0] - row[column] for row in rows]
        print(f"Lead over {rival}: {np.mean(leads):+.4f}, standard error {sem(leads):.4f}")


if __name__ == "__main__":
    main()
