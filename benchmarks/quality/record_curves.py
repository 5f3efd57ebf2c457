"""Train random settings of a space to their last epoch, and keep the learning curves for replays.

Each line of the output has a trial's settings, its mean AUC over the folds after each epoch and, on a
phantom, its fold ensemble's expected AUC on 200 fresh subjects. A GPU is used if there is one.
"""

import argparse
import json
import random
import time
from contextlib import closing
from pathlib import Path

import torch

from adtune.metrics import score
from adtune.settings import Settings
from adtune.training.trainer import Trainer
from adtune.tuning.space.files import load_space
from benchmarks.quality.datasets import phantom_dataset, table_dataset

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def train(dataset, params, *, stop=lambda scores: False):
    """The score after each epoch, and the weights. ``stop`` is asked after each epoch."""
    settings = Settings.from_params(params)
    data = dataset.fold_data(settings)
    scores = []
    with closing(Trainer(data, settings, seed=0, device=DEVICE)) as trainer:
        for epoch in trainer.epochs():
            scores.append(round(score("auc", data.labels, epoch.probabilities, dataset.folds), 4))
            if stop(scores):
                break
        return scores, trainer.weights()


def record(dataset, params):
    scores, weights = train(dataset, params)
    fresh = None
    if dataset.ideal is not None:
        fresh = dataset.expected_auc(dataset.fresh_scores(Settings.from_params(params), weights, DEVICE))
    return {"params": params, "scores": scores, "fresh": fresh and round(fresh, 4)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--space", default="default")
    parser.add_argument("--task", default="mci_nc")
    parser.add_argument("--table", help="a plain table of aligned scans, in place of the phantom")
    parser.add_argument("--seed", type=int, default=1, help="of the phantom's people, and of the settings")
    parser.add_argument("--pattern", type=int, default=0)
    parser.add_argument("--voxel-size", type=float, default=2.0)
    parser.add_argument("--depths", type=int, nargs="+", help="in place of the space's, for a coarser grid")
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no trial after this")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds

    if options.table:
        dataset = table_dataset(options.table, options.task)
    else:
        dataset = phantom_dataset(
            options.task,
            seed=options.seed,
            pattern=options.pattern,
            voxel_size=options.voxel_size,
            fresh_per_class=100,
        )
    changes = {"depth": options.depths} if options.depths else {}
    space, chance = load_space(options.space, options.task, changes), random.Random(options.seed)
    points = [space.draw(chance) for _ in range(options.trials)]
    with options.out.open("w") as file:
        for params in points:
            if time.monotonic() > deadline:
                break
            print(json.dumps(record(dataset, params)), file=file, flush=True)


if __name__ == "__main__":
    main()
