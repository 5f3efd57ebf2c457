"""The default search against the papers' recipe and the linear baseline, on fresh synthetic cohorts.

Each cohort has 80 subjects a class, and its own people and pattern of lesions; none was used to choose the
defaults. Every model is scored by its AUC on 300 further subjects a class. The search is adtune's sampler,
pruning rule and training loop, one trial at a time, without Ray. A GPU is used if there is one.
"""

import argparse

import numpy as np

from adtune.evaluation.baselines import Evidence, coarse_voxels, predict_baselines, voxel_products
from adtune.evaluation.metrics import score
from adtune.tuning.pruning import Curve, should_prune
from adtune.tuning.sampler import Sampler
from adtune.tuning.space_files import load_space
from adtune.workspace.ledger_records import TrialRecord, leading_trial
from benchmarks.datasets import phantom_dataset
from benchmarks.record_curves import train


def default_search(dataset, task, seed):
    """The winner's fresh AUC, and the share of the epochs that pruning left."""
    space = load_space("default", task, {})
    sampler = Sampler(space, seed=seed, trials=space.trials)
    records, curves, fresh = [], [], []
    for number in range(space.trials):
        params = sampler.ask()
        total = params["epochs"]
        trial = train(
            dataset, params, stop=lambda scores, total=total: should_prune(Curve(scores, total), curves)
        )
        scores = trial["scores"]
        state = "complete" if len(scores) == total else "pruned"
        records.append(
            TrialRecord(number=number, state=state, params=params, epochs=len(scores), score=scores[-1])
        )
        sampler.tell(records[-1])
        curves.append(Curve(scores, total))
        fresh.append(trial["fresh"])
    share = sum(len(curve.scores) for curve in curves) / sum(curve.epochs for curve in curves)
    return fresh[leading_trial(records).number], share


def papers_recipe(dataset, task):
    [params] = load_space("paper-filters", task, {"filter": "gaussian"}).grid(1)
    return train(dataset, params)["fresh"]


def linear_baseline(dataset):
    everyone = np.arange(len(dataset.labels))
    unknown = np.full(len(everyone), "")
    products = voxel_products(map(coarse_voxels, dataset.scans), everyone)
    evidence = Evidence(np.full(len(everyone), np.nan), unknown, unknown, products)
    known, new = np.split(everyone, [len(dataset.folds)])
    return score(
        "auc", dataset.fresh_labels, predict_baselines(evidence, known, dataset.labels[known], new)["voxels"]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22, 23, 24])
    parser.add_argument("--voxel-size", type=float, default=2.0)
    options = parser.parse_args()
    print("Task    Seed  Default  Papers  Linear  Best possible  Epochs spent")
    for seed in options.seeds:
        task = ("mci_nc", "ad_mci", "ad_nc")[seed % 3]
        dataset = phantom_dataset(task, seed=seed, pattern=seed, voxel_size=options.voxel_size)
        winner, share = default_search(dataset, task, seed)
        papers, linear = papers_recipe(dataset, task), linear_baseline(dataset)
        figures = f"{winner:8.3f} {papers:7.3f} {linear:7.3f} {dataset.ideal_auc:14.3f} {share:13.0%}"
        print(f"{task:7} {seed:4} {figures}")


if __name__ == "__main__":
    main()
