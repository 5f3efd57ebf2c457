"""Cohorts in memory, for studying the search's defaults without a workspace or Ray."""

import csv
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import nibabel
import numpy as np
import torch

from adtune.cohorts.anatomy import brain_mask
from adtune.cohorts.phantom import Phantom
from adtune.cohorts.splits import assign_folds
from adtune.evaluation.metrics import score
from adtune.kernels.engine import choose_engine
from adtune.models.network import Network
from adtune.preprocessing.filters import apply_filter, filter_name
from adtune.preprocessing.intensity import foreground, scale_intensity
from adtune.tasks import FOLDS, TASKS
from adtune.training.data import FoldData


@dataclass(frozen=True)
class Dataset:
    """The first ``len(folds)`` subjects are for cross-validation, and the rest are fresh."""

    name: str
    scans: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    ideal_auc: float | None = None  # Of the phantom's ideal observer on the fresh subjects
    _filtered: dict = field(default_factory=dict)

    @property
    def fresh_labels(self):
        return self.labels[len(self.folds) :]

    def filtered(self, settings):
        """The ``FoldData`` and the fresh scans."""
        name, count = filter_name(settings.filter), len(self.folds)
        if name not in self._filtered:
            self._filtered[name] = _stacked(lambda scan: apply_filter(scan, settings.filter), self.scans)
        scans = self._filtered[name]
        classes = int(self.labels.max()) + 1
        data = FoldData(scans[:count], self.labels[:count], np.arange(count), self.folds, classes)
        return replace(data, key=f"{self.name} {name}"), scans[count:]

    def fresh_auc(self, settings, weights, device):
        """Of a 3D CNN's fold ensemble. ``Ensemble`` gives the same, but a scan at a time on a CPU."""
        data, fresh = self.filtered(settings)
        if not len(fresh):
            return None
        engine = choose_engine("fused", torch.device(device))
        network = Network(
            settings.architecture, fresh.shape[1:], data.classes, seeds=range(FOLDS), engine=engine
        )
        for name, value in network.state_dict().items():
            value.copy_(torch.tensor(np.stack([weights[f"fold{fold}.{name}"] for fold in range(FOLDS)])))
        network.to(device).eval()
        centre, scale = (
            torch.tensor(weights[f"input.{name}"], device=device) for name in ("centre", "scale")
        )
        probabilities = []
        with torch.no_grad():
            for batch in torch.from_numpy(fresh).split(4):
                rows = torch.arange(len(batch), device=device).repeat(FOLDS, 1)
                x = engine.draw(batch.to(device), rows, None, torch.ones_like(rows).float(), centre, scale)
                probabilities.append(network(x).softmax(-1).mean(0))
        return score("auc", self.fresh_labels, torch.cat(probabilities).cpu().numpy())


def _stacked(make, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack([make(items[0]), *pool.map(make, items[1:])])


def phantom_dataset(task, *, seed, pattern, voxel_size, per_class=80, fresh_per_class=300):
    classes = TASKS[task]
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
    severity = np.array([[subject.severity, -subject.severity] for subject in subjects[known:]])
    ideal = score("auc", labels[known:], severity) if len(classes) == 2 else None
    folds = assign_folds(labels[:known], *traits, seed=seed)
    return Dataset(f"phantom {task} seed {seed} pattern {pattern}", scans, labels, folds, ideal)


def table_dataset(table, task, *, seed=0):
    """Every subject of a plain table with ages and sexes, whose scans are aligned. None is fresh."""
    table, classes = Path(table), TASKS[task]
    with table.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["diagnosis"] in classes]
    volumes = (nibabel.load(table.parent / row["path"]).get_fdata(dtype=np.float32) for row in rows)
    scans = np.stack([scale_intensity(volume, foreground(volume)) for volume in volumes])
    labels = np.array([classes.index(row["diagnosis"]) for row in rows])
    ages, sexes = [float(row["age"]) for row in rows], [row["sex"] for row in rows]
    folds = assign_folds(labels, ages, sexes, [""] * len(rows), seed=seed)
    return Dataset(f"{table.parent.name} {task}", np.ascontiguousarray(scans), labels, folds)
