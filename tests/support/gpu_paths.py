"""Checks of whole trials on a GPU. Each gives ``Check`` rows."""

import importlib.util
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from scipy.stats import mannwhitneyu

from adtune.settings import Settings
from adtune.training.ensemble import Ensemble
from adtune.training.footprint import estimate
from adtune.training.trainer import Trainer
from tests.support.volumes import generated

SHAPE = (33, 38, 32)
# Clipped SGD, because rounding sends Adam's first steps, or long steps, different ways.
BASE = {"depth": 3, "dense": 16, "epochs": 2, "optimiser": "sgd", "learning_rate": 2e-4, "gradient_clip": 5}
RANDOMISED = {"augmentation": "zoom+flip+shift+rotation+intensity", "dropout": 0.2}
SLICED = {"batch_size": 16, "slice_step": 4}
TRANSFER = SLICED | {"model": "transfer", "backbone": "resnet10t"}
FAMILIES = {
    "standard": {},
    "augmented": RANDOMISED | {"normalisation": "image", "weight_averaging": 1},
    "emphasis": {"emphasis": 2, "batches": "stratified", "normalisation": "image"},
    "group norm": {"block_norm": "group", "pooling": "average", "optimiser": "adam", "batch_size": 3},
    "wide": {"widths": "9-64-128"},
    "stride 1": {"block": "stride1", "feature_maps": 4, "pooling": "average", "output": "sigmoid"},
    "residual": {"block": "residual", "block_norm": "instance"},
    "blur": {"block": "blur_fixed"},
    "2D": SLICED | RANDOMISED | {"model": "cnn2d", "block": "blur_learned"},
}
HAS_TIMM = importlib.util.find_spec("timm") is not None
if HAS_TIMM:
    FAMILIES["transfer, frozen"] = TRANSFER
    FAMILIES["transfer, tuned"] = TRANSFER | {"trained_stages": 2, "augmentation": "zoom"}


class Check(NamedTuple):
    name: str
    value: float
    limit: float

    @property
    def passed(self):
        return self.value <= self.limit  # NaN fails.


def family_checks(family):
    """A GPU takes over from the CPU's reference after an epoch, and a CPU predicts from its weights."""
    data, settings = _small_trial(family)
    options = {"seed": 0, "backbone": untrained_backbone(settings), "folds_per_step": data.fold_count}
    cpu = Trainer(data, settings, engine="torch", threads=torch.get_num_threads(), **options)
    cpu_epochs = cpu.epochs()
    next(cpu_epochs)
    before, snapshot = _learned(cpu), cpu.snapshot()
    expected = next(cpu_epochs)

    gpu = Trainer(data, settings, device="cuda", threads=cpu.threads, **options)
    gpu.restore(snapshot)
    (actual,) = gpu.epochs()
    update_error = max(
        np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - start)
        for start, theirs, ours in zip(before, _learned(cpu), _learned(gpu), strict=True)
    )
    ensemble = Ensemble(settings, SHAPE, data.classes, gpu.weights())
    gpu.close()
    held_out = ensemble.probabilities(data.scans)[data.folds, np.arange(len(data.scans))]
    return [
        Check("an epoch's update, against the CPU's", update_error, 0.15),
        Check("probabilities, from CPU weights", _gap(actual.probabilities, expected.probabilities), 0.02),
        Check("probabilities, on a CPU", _gap(held_out, actual.probabilities), 0.02),
    ]


def equivalence_checks(family):
    """Ways of running a trial that must not change its result, or leave memory behind."""
    data, settings = _small_trial(family)
    backbone = untrained_backbone(settings)

    def probabilities(**options):
        return _last_epoch(data, settings, device="cuda", backbone=backbone, **options).probabilities

    first = probabilities()
    held = torch.cuda.memory_reserved()
    again = probabilities()
    growth = torch.cuda.memory_reserved() - held
    no_room = estimate(settings, SHAPE, data.classes, len(data.scans), data.fold_count).together_bytes
    with nullcontext() if backbone else _full_precision():
        apart = _gap(probabilities(memory=1), probabilities())
    return [
        Check("run again", _gap(again, first), 0),
        Check("streamed", _gap(probabilities(memory=no_room), first), 0),
        Check("folds apart", apart, 0.01),
        Check("MiB more held after a second trial", growth / 2**20, 0),
    ]


def learning_checks():
    """The papers' network, on a signal faint enough that the score is not perfect."""
    data = generated(180, (39, 47, 34), effect=0.06, noise=0.3)
    settings = Settings.from_params({"depth": 4, "epochs": 6, "normalisation": "image"})
    cpu, gpu = (
        _auc(data.labels, _last_epoch(data, settings, device=device, threads=torch.get_num_threads()))
        for device in ("cpu", "cuda")
    )
    return [
        Check(f"AUC {gpu:.3f} short of the CPU's {cpu:.3f}", cpu - gpu, 0.05),
        Check("AUC short of 1", 1 - gpu, 0.25),
    ]


def untrained_backbone(settings):
    """Seeded random weights, since the machine may have no way to the pretrained ones."""
    if settings.architecture.model != "transfer":
        return None
    import timm

    torch.manual_seed(0)
    model = timm.create_model(settings.architecture.backbone, num_classes=0)
    return {name: value.numpy() for name, value in model.state_dict().items()}


@contextmanager
def _full_precision():
    """In bfloat16, the last bit of a dense layer can grow into the second decimal of a probability."""
    with (
        mock.patch("adtune.models.stacked.mixed_precision", return_value=nullcontext()),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        yield


def _small_trial(family):
    return generated(23, SHAPE, effect=0.6), Settings.from_params(BASE | FAMILIES[family])  # Unequal folds


def _last_epoch(data, settings, **options):
    trainer = Trainer(data, settings, seed=0, **options)
    *_, epoch = trainer.epochs()
    trainer.close()
    return epoch


def _learned(trainer):
    """The bodies' weights and the heads' as two vectors, without batch norm's running statistics."""
    parts = defaultdict(list)
    for name, value in sorted(trainer.weights().items()):
        if name.startswith("fold") and "running" not in name and value.dtype.kind == "f":
            parts[name.split(".")[1]].append(value.ravel())
    return [np.concatenate(values) for values in parts.values()]


def _gap(first, second):
    return float(np.abs(first - second).max())


def _auc(labels, epoch):
    positive, negative = (epoch.probabilities[labels == label, 1] for label in (1, 0))
    return mannwhitneyu(positive, negative).statistic / (len(positive) * len(negative))
