"""Cohorts in memory, for studying the search's defaults without a workspace or Ray."""

import csv
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import nibabel
import numpy as np
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from adtune.cohorts.phantom.generator import Phantom
from adtune.cohorts.spatial.anatomy import brain_mask
from adtune.cohorts.splits.assignment import assign_folds
from adtune.kernels.engine import choose_engine
from adtune.preprocessing.filters import apply_filter, filter_name
from adtune.preprocessing.intensity import foreground, scale_intensity
from adtune.tasks import TASKS
from adtune.training.data.feeds import VolumeFeed
from adtune.training.data.fold_data import FoldData
from adtune.training.data.normalisation import fit_normalisation
from adtune.training.data.sample_buffer import SampleBuffer
from adtune.training.families.cnn3d import Cnn3d


@dataclass(frozen=True)
class Dataset:
    """The first ``len(folds)`` subjects are for cross-validation, and the rest are fresh."""

    name: str
    scans: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    # The ideal observer's probability of the first class, for a phantom's fresh subjects
    ideal: np.ndarray | None = None
    _filtered: dict = field(default_factory=dict)

    @property
    def fresh_labels(self):
        return self.labels[len(self.folds) :]

    def fold_data(self, settings):
        name, count = filter_name(settings.filter), len(self.folds)
        if name not in self._filtered:
            scans = _stacked(lambda scan: apply_filter(scan, settings.filter), self.scans[:count])
            self._filtered[name] = FoldData(
                scans,
                self.labels[:count],
                np.arange(count),
                self.folds,
                self.labels.max() + 1,
                self.name + name,
            )
        return self._filtered[name]

    def auc(self, scores):
        """On the fresh subjects. Higher ``scores`` speak for the first class."""
        return roc_auc_score(self.fresh_labels == 0, scores)

    def expected_auc(self, scores):
        """Each fresh subject counts for both classes by its true odds, which leaves out its label's luck."""
        sides, weights = np.repeat([1, 0], len(scores)), np.concatenate([self.ideal, 1 - self.ideal])
        return roc_auc_score(sides, np.tile(scores, 2), sample_weight=weights)

    def fresh_scores(self, settings, weights, device):
        """Of a 3D CNN's fold ensemble. ``Ensemble`` gives the same, but a scan at a time on a CPU."""
        data, fresh = self.fold_data(settings), self.scans[len(self.folds) :]
        device, folds = torch.device(device), range(data.fold_count)
        engine = choose_engine("fused", device)
        network = Cnn3d(settings, fresh.shape[1:]).network(data.classes, folds, engine)
        for name, value in network.state_dict().items():
            value.copy_(torch.tensor(np.stack([weights[f"fold{fold}.{name}"] for fold in folds])))
        network.to(device).eval()
        feed = VolumeFeed(engine, fit_normalisation(data.statistics, settings.input).of(folds, device))
        probabilities = []
        with torch.no_grad():
            for start in range(0, len(fresh), 4):
                batch = torch.tensor(
                    np.stack([apply_filter(each, settings.filter) for each in fresh[start:][:4]])
                )
                rows = torch.arange(len(batch), device=device).repeat(len(folds), 1)
                buffer = SampleBuffer(batch[:, None].to(device), device, rows.numel())
                x = feed(buffer, rows, torch.ones_like(rows).float(), None)
                probabilities.append(network(x).softmax(-1).mean(0))
        return torch.cat(probabilities)[:, 0].cpu().numpy()


def _stacked(make, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack([make(items[0]), *pool.map(make, items[1:])])


def phantom_dataset(task, *, seed, pattern, voxel_size, per_class=80, fresh_per_class):
    """For a task of two classes."""
    classes = TASKS[task].classes
    parts, mask = [], None
    for phantom_seed, count in ((2 * seed, per_class), (2 * seed + 1, fresh_per_class)):
        phantom = Phantom(seed=phantom_seed, pattern=pattern, voxel_size=voxel_size)
        mask = brain_mask(phantom.grid) > 0
        parts += [(phantom, subject) for subject in phantom.subjects(dict.fromkeys(classes, count))]
    scans = _stacked(lambda part: scale_intensity(part[0].scan(part[1]), mask), parts)
    subjects = [subject for _, subject in parts]
    labels = np.array([classes.index(subject.diagnosis) for subject in subjects])
    known = per_class * len(classes)
    traits = zip(*((each.age, each.sex, each.site) for each in subjects[:known]), strict=True)
    # Severity is a unit normal about its class's mean.
    first, second = (phantom.mean_severity(name) for name in classes)
    severity = np.array([subject.severity for subject in subjects[known:]])
    ideal = expit((first - second) * (severity - (first + second) / 2))
    folds = assign_folds(labels[:known], *traits, seed=seed)
    return Dataset(f"phantom {task} seed {seed} pattern {pattern}", scans, labels, folds, ideal)


def table_dataset(table, task, *, seed=0):
    """Every subject of a plain table with ages and sexes, whose scans are aligned. None is fresh."""
    table, classes = Path(table), TASKS[task].classes
    with table.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["diagnosis"] in classes]
    volumes = (nibabel.load(table.parent / row["path"]).get_fdata(dtype=np.float32) for row in rows)
    scans = np.stack([scale_intensity(volume, foreground(volume)) for volume in volumes])
    labels = np.array([classes.index(row["diagnosis"]) for row in rows])
    ages, sexes = [float(row["age"]) for row in rows], [row["sex"] for row in rows]
    folds = assign_folds(labels, ages, sexes, [""] * len(rows), seed=seed)
    return Dataset(f"{table.parent.name} {task}", np.ascontiguousarray(scans), labels, folds)
