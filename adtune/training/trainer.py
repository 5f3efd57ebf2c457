"""A trial: every fold of a cross-validation, trained an epoch at a time."""

import gc
import importlib.util
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from adtune.kernels.engine import choose_engine
from adtune.settings import Settings
from adtune.training.allocator import hold_freed_memory
from adtune.training.data.fold_data import FoldData
from adtune.training.families import FAMILIES
from adtune.training.fold_group import FoldGroup, GroupEpoch
from adtune.training.fold_modes import FoldsTogether, Mode, SequentialFolds
from adtune.training.footprint import check_settings, estimate
from adtune.training.optimiser import learning_rate

_HOST_MEMORY = 8 * 2**30


@dataclass(frozen=True)
class Epoch:
    number: int  # From 1
    losses: np.ndarray  # (folds,) in training
    probabilities: np.ndarray  # (scans, classes), each from the fold that holds the scan out
    slice_confusion: np.ndarray | None  # (actual, predicted) counts of held-out slices, for 2D models
    learning_rate: float
    scan_steps: int
    seconds: float


class Trainer:
    """``memory`` is the bytes that the trial may use on its device. ``backbone`` is what its family fetched.

    ``engine`` is ``fused``, ``torch`` (the plain reference), or ``auto``: ``fused`` where the device allows.
    ``folds_per_step`` overrides how many folds share a step, which changes the speed and not the result.
    """

    def __init__(
        self,
        data: FoldData,
        settings: Settings,
        *,
        seed: int,
        device: str | torch.device = "cpu",
        threads: int = 1,
        engine: str = "auto",
        memory: int | None = None,
        backbone: Mapping[str, np.ndarray] | None = None,
        folds_per_step: int | None = None,
    ) -> None:
        shape, folds, device = data.scans.shape[1:], range(data.fold_count), torch.device(device)
        check_settings(settings, shape, data.classes)
        family = FAMILIES[settings.architecture.model](settings, shape, backbone)
        self.threads = threads
        self._data, self._optimisation, self._sliced = data, settings.optimisation, family.sliced
        self._done = 0
        on_gpu = device.type == "cuda"
        fused = engine == "fused" or (engine == "auto" and _has_kernels(device))
        kernels = choose_engine("fused" if fused else "torch", device)

        memory = memory or (torch.cuda.mem_get_info(device)[0] if on_gpu else _HOST_MEMORY)
        footprint = estimate(settings, shape, data.classes, len(data.scans), len(folds))
        self.together = footprint.together_bytes <= memory
        spare_bytes = memory - (footprint.together_bytes if self.together else footprint.fold_bytes)

        with ExitStack() as undo:
            if on_gpu:
                undo.callback(torch.cuda.empty_cache)
            if on_gpu and backbone:
                undo.callback(gc.collect)  # The parts of a cut backbone refer to themselves.
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            undo.callback(setattr, torch.backends.cudnn, "deterministic", torch.backends.cudnn.deterministic)
            undo.callback(hold_freed_memory, False)
            torch.set_num_threads(threads)
            torch.backends.cudnn.deterministic = True
            hold_freed_memory(True)

            dataset = family.dataset(data, kernels, device, spare_bytes)
            self._feed_weights = dataset.weights
            new_group = partial(
                FoldGroup, data=data, family=family, dataset=dataset,
                seed=seed, engine=kernels, device=device, graphs=on_gpu and engine != "torch",
            )  # fmt: skip
            self._mode: Mode
            if self.together:
                # Sharing a step saves calls. On a CPU, it pays only where the calls are small and many.
                shared = on_gpu or family.fused
                size = folds_per_step or (len(folds) if shared else 1)
                groups = [new_group(folds[start : start + size]) for start in folds[::size]]
                self._mode = FoldsTogether(groups, thread_each=not shared)
            else:
                self._mode = SequentialFolds(new_group, len(folds), settings.optimisation.epochs)
            self._undo = undo.pop_all()

    def epochs(self) -> Iterator[Epoch]:
        """Folds that do not fit together are trained one after another, and all epochs come at the end."""
        list(self.fold_epochs())
        for number in range(self._done + 1, self._optimisation.epochs + 1):
            parts = self._mode.epoch(number, self.threads)
            self._done = number
            yield self._combine(number, parts)

    def fold_epochs(self) -> Iterator[tuple[int, int]]:
        """Train sequential folds, and give (fold from 0, epoch from 1) as each epoch ends."""
        while position := self._mode.train_ahead(self.threads):
            yield position

    def weights(self) -> dict[str, np.ndarray]:
        """All that ``Ensemble`` needs. Until training ends, the arrays may change with it."""
        feed = {name: value.cpu().contiguous().numpy() for name, value in self._feed_weights.items()}
        return feed | self._mode.weights()

    def snapshot(self) -> dict[str, np.ndarray]:
        """The state between two epochs, for ``restore``. Of sequential folds, it has the finished ones."""
        return self._mode.snapshot() | {"counts": np.array([*self._mode.counts, self._done])}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        """Where the folds were grouped otherwise, as on another device, the trial starts afresh."""
        groups, _, done = snapshot["counts"].tolist()
        if groups == self._mode.counts[0]:
            self._mode.restore(snapshot)
            self._done = done

    def close(self) -> None:
        """Return the trial's memory, with its weights, and put the libraries' settings back."""
        self._mode, self._feed_weights = FoldsTogether([], thread_each=False), {}
        self._undo.close()

    def _combine(self, number: int, parts: Sequence[GroupEpoch]) -> Epoch:
        data = self._data
        in_fold_order = np.concatenate([fold for part in parts for fold in part.probabilities])
        samples = np.empty_like(in_fold_order)
        samples[np.argsort(data.folds, kind="stable")] = in_fold_order
        slice_confusion = None
        if self._sliced:
            slice_confusion = np.zeros((data.classes, data.classes), dtype=np.int64)
            np.add.at(slice_confusion, (data.labels[:, None], samples.argmax(-1)), 1)
        return Epoch(
            number=number,
            losses=np.concatenate([part.losses for part in parts]),
            probabilities=samples.mean(1),
            slice_confusion=slice_confusion,
            learning_rate=learning_rate(self._optimisation, number),
            scan_steps=len(data.scans) * (data.fold_count - 1),
            seconds=float(sum(part.seconds for part in parts)),
        )


def _has_kernels(device: torch.device) -> bool:
    """A GPU's need Ampere's bfloat16, and Triton, which is for Linux only and calls a C compiler."""
    if device.type != "cuda":
        return True
    recent = torch.version.hip is None and torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(
        recent and importlib.util.find_spec("triton") and (shutil.which("gcc") or shutil.which("clang"))
    )
