"""The scripts that a researcher would write in place of adtune, for the default space.

*Stock* is Ray Tune, Optuna and MLflow's callback around five ``nn.Sequential`` folds, with no pruning.
*Expert* adds tuned PyTorch, reused actors and ASHA. Both are handed scans that are filtered already, with
their normalisation, and a Ray that stays on this machine; the expert's process must start with the
allocator settings ``TUNED``. Both leave out weight averaging, which saves them a little time.
"""

import argparse
import json
import math
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional

from adtune.cohorts.splits.assignment import assign_folds
from adtune.kernels.reference import warped
from adtune.keys import widths_of
from adtune.models.precision import Conv3d
from adtune.settings import Settings
from adtune.tasks import TASKS
from adtune.tracking.mlflow.destination import mlflow_environment
from adtune.training.data.augmentation import random_gains, random_warps
from adtune.training.data.batches import stratified_order
from adtune.training.data.device_cache import shared_tensor
from adtune.training.data.normalisation import fit_normalisation
from adtune.training.optimiser import learning_rate
from adtune.tuning.options import RunOptions
from adtune.tuning.ray.shared_runtime import current_runtime, sharing_ray
from adtune.tuning.search.sampler import suggest
from adtune.tuning.space.files import load_space
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from benchmarks.quality.datasets import Dataset

ASHA = {"grace_period": 1, "reduction_factor": 3}


class Fold:
    def __init__(self, settings, scans, labels, training, normalisation, *, tuned):
        self.settings, self.scans, self.labels, self.tuned = settings, scans, labels, tuned
        self.training, self.random = training, np.random.default_rng(0)
        self.centre, self.scale = normalisation.centre, normalisation.scale
        if normalisation.emphasis is not None:
            self.scale = self.scale * normalisation.emphasis
        self.layout = torch.channels_last_3d if tuned else torch.contiguous_format
        self.network = network_of(settings.architecture, scans.shape[1:]).to(memory_format=self.layout)
        decay = settings.optimisation.weight_decay
        self.optimiser = torch.optim.Adam(self.network.parameters(), weight_decay=decay, fused=tuned)

    def logits(self, scans):
        x = ((scans - self.centre) * self.scale)[:, None].to(memory_format=self.layout)
        with torch.autocast("cpu", torch.bfloat16, enabled=self.tuned):
            return self.network(x).float()

    def train(self, epoch):
        self.network.train()
        self.optimiser.param_groups[0]["lr"] = learning_rate(self.settings.optimisation, epoch)
        order = self.training[torch.randperm(len(self.training))]
        if self.settings.optimisation.batches == "stratified":
            order = order[stratified_order(self.labels[order].numpy(), self.random)]
        for rows in order.split(self.settings.optimisation.batch_size):
            self.optimiser.zero_grad()
            scans = augmented(self.scans[rows], self.settings.augmentation, self.random)
            functional.cross_entropy(self.logits(scans), self.labels[rows]).backward()
            self.optimiser.step()

    @torch.no_grad()
    def predict(self, rows):
        self.network.eval()
        return torch.cat([self.logits(self.scans[each]).softmax(1)[:, 1] for each in rows.split(2)])


def network_of(architecture, shape):
    maps, layers = architecture.feature_maps, []
    for inputs in [1] + [maps] * (architecture.depth - 1):
        layers += [Conv3d(inputs, maps, 3, padding=1), nn.BatchNorm3d(maps), nn.ELU(), nn.MaxPool3d(2)]
    layers += [nn.Flatten(), nn.Dropout(architecture.dropout)]
    features = maps * math.prod(size >> architecture.depth for size in shape)
    for width in widths_of(architecture.dense):
        layers += [nn.Linear(features, width)] + [nn.ELU()] * (architecture.dense_activation == "elu")
        features = width
    output = nn.Linear(features, 2)
    if architecture.output_start == "zero":
        nn.init.zeros_(output.weight)
    return nn.Sequential(*layers, output)


def augmented(scans, spec, random):
    if spec.augmentation == "flip":
        return torch.stack([scan.flip(0) if random.random() < 0.5 else scan for scan in scans])
    if spec.augmentation == "intensity":
        return scans * torch.from_numpy(random_gains(spec, len(scans), random))[:, None, None, None]
    warps = random_warps(spec, len(scans), 3, random, has_left_right=True)
    return scans if warps is None else warped(scans, torch.from_numpy(warps))


def epochs_of(settings, data, *, tuned):
    """The pooled out-of-fold AUC after each epoch."""
    scans, labels = shared_tensor(data.scans), torch.tensor(data.labels)
    held_out = [torch.tensor(data.validation_scans(fold)) for fold in range(data.fold_count)]
    fitted, folds = fit_normalisation(data.statistics, settings.input), []
    for fold in range(data.fold_count):
        training = torch.tensor(data.training_scans(fold))
        folds.append(Fold(settings, scans, labels, training, fitted.of([fold], scans.device), tuned=tuned))
    for epoch in range(1, settings.optimisation.epochs + 1):
        for fold in folds:
            fold.train(epoch)
        pooled = torch.cat([fold.predict(rows) for fold, rows in zip(folds, held_out, strict=True)])
        yield roc_auc_score(labels[torch.cat(held_out)], pooled)


def run(workspace, task, trials, *, expert):
    """A live search. Gives each trial's epochs, and the seconds that it spent training."""
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    cohort = load_cohort(open_workspace(workspace))
    people = cohort.task(TASKS[task], "cv")
    folds = assign_folds(people.labels, people.ages, people.sexes, people.sites, seed=0)
    dataset = Dataset(task, np.stack([cohort.read(scan) for scan in people.scans]), people.labels, folds)
    space = load_space("default", task, {})
    filters = [Settings.from_params({"filter": name}) for name in space.dimensions["filter"]]
    cohorts = {each.filter.filter: dataset.fold_data(each) for each in filters}
    _ = [data.statistics for data in cohorts.values()]

    def trainable(params, **cohorts):
        settings, start = Settings.from_params(params), time.perf_counter()
        for auc in epochs_of(settings, cohorts[settings.filter.filter], tuned=expert):
            tune.report({"auc": auc, "training": time.perf_counter() - start})

    with sharing_ray():
        scratch = current_runtime(RunOptions(), sum(data.scans.nbytes for data in cohorts.values())).scratch
        results = tune.Tuner(
            tune.with_parameters(trainable, **cohorts),
            tune_config=tune.TuneConfig(
                metric="auc",
                mode="max",
                num_samples=trials,
                search_alg=OptunaSearch(partial(suggest, space), metric="auc", mode="max", seed=0),
                scheduler=ASHAScheduler(**ASHA) if expert else None,
                reuse_actors=expert,
                max_concurrent_trials=RunOptions().local_cpus,
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch),
                callbacks=[MLflowLoggerCallback(f"sqlite:///{scratch}/mlflow.db", experiment_name=task)],
                verbose=0,
            ),
        ).fit()
        return [(each.metrics["training_iteration"], each.metrics["training"]) for each in results]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["stock", "expert"])
    parser.add_argument("workspace", type=Path)
    parser.add_argument("out", type=Path, help="a JSON file for each trial's epochs and seconds")
    parser.add_argument("--task", default="ad_nc")
    parser.add_argument("--trials", type=int, default=4)
    options = parser.parse_args()
    os.environ.update(mlflow_environment())
    trials = run(options.workspace, options.task, options.trials, expert=options.peer == "expert")
    options.out.write_text(json.dumps(trials))


if __name__ == "__main__":
    main()
