"""A trial: every fold of a cross-validation, trained an epoch at a time."""

import gc
import importlib.util
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from adtune.errors import RunError
from adtune.kernels.engine import choose_engine
from adtune.models.layout import is_fused
from adtune.settings import Settings
from adtune.training.allocator import hold_freed_memory
from adtune.training.data.datasets import BackboneSupply, CnnSupply, Supply
from adtune.training.data.fold_data import FoldData
from adtune.training.fold_group import FoldGroup
from adtune.training.footprint import check_settings, estimate
from adtune.training.optimiser import learning_rate

_HOST_MEMORY = 8 * 2**30


class Diverged(RunError):
    """A loss or a probability is no longer finite."""


@dataclass(frozen=True)
class Epoch:
    number: int  # From 1
    losses: np.ndarray  # (folds,) in training
    probabilities: np.ndarray  # (scans, classes), each from the fold that holds the scan out
    slice_confusion: np.ndarray | None  # (actual, predicted) counts of held-out slices, for 2D models
    learning_rate: float
    scan_steps: int
    seconds: float


@dataclass(frozen=True)
class _GroupEpoch:
    losses: np.ndarray
    probabilities: list[np.ndarray]
    seconds: float


class Trainer:
    """``memory`` is the bytes that the trial may use on its device.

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
        shape = data.scans.shape[1:]
        check_settings(settings, shape, data.classes)
        self.threads = threads
        self._data, self._settings, self._seed = data, settings, seed
        self._device = torch.device(device)
        on_gpu = self._device.type == "cuda"
        fused = engine == "fused" or (engine == "auto" and _has_kernels(self._device))
        self._engine = choose_engine("fused" if fused else "torch", self._device)
        self._captured = on_gpu and engine != "torch"
        self._done = 0
        self._finished: dict[str, np.ndarray] = {}  # The weights of the folds that have had their turn,
        self._curves: list[list[_GroupEpoch]] = []  # and their epochs.

        memory = memory or (torch.cuda.mem_get_info(self._device)[0] if on_gpu else _HOST_MEMORY)
        fold_bytes = estimate(settings, shape, data.classes, len(data.scans)).fold_bytes
        self.together = data.fold_count * fold_bytes <= memory
        room = memory - fold_bytes * (data.fold_count if self.together else 1)

        torch.set_num_threads(threads)
        torch.backends.cudnn.deterministic = True
        hold_freed_memory(True)
        self._supply: Supply
        if settings.architecture.model == "transfer":
            self._supply = BackboneSupply(data, settings, backbone, self._device, room)
        else:
            self._supply = CnnSupply(data, settings, self._engine, self._device, room)

        # Sharing a step saves calls. On a CPU, it pays only where the calls are small and many.
        folds = range(data.fold_count)
        size = folds_per_step or (len(folds) if on_gpu or is_fused(settings.architecture) else 1)
        self._groups = [self._group(folds[start : start + size]) for start in folds[::size] if self.together]

    def epochs(self) -> Iterator[Epoch]:
        """Folds that do not fit together are trained in turn, and their epochs all come at the end."""
        numbers = range(self._done + 1, self._settings.optimisation.epochs + 1)
        list(self.turns())
        for number in numbers:
            parts = self._advance_all(number)
            self._done = number
            yield self._pool(number, parts or [curve[number - 1] for curve in self._curves])

    def turns(self) -> Iterator[tuple[int, int]]:
        """Folds that train in turn give (fold from 0, epoch from 1) as each epoch ends."""
        if self.together:
            return
        for fold in range(len(self._curves), self._data.fold_count):
            yield from self._train_alone(fold)

    def weights(self) -> dict[str, np.ndarray]:
        """All that ``Ensemble`` needs. Until training ends, the arrays may change with it."""
        weights = self._finished | self._supply.weights()
        for group in self._groups:
            weights |= _fold_weights(group)
        return weights

    def snapshot(self) -> dict[str, np.ndarray]:
        """The state between two epochs, for ``restore``. Of folds in turn, it has the finished ones."""
        state = {name: value.to("cpu", copy=True).numpy() for name, value in self._state().items()}
        for fold, curve in enumerate(self._curves):
            for field in fields(_GroupEpoch):
                state[f"curve{fold}.{field.name}"] = np.array([getattr(each, field.name) for each in curve])
        counts = np.array([len(self._groups), len(self._curves), self._done])
        return state | self._finished | {"counts": counts}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        """Where the folds were grouped otherwise, as on another device, the trial starts afresh."""
        groups, turns, done = snapshot["counts"].tolist()
        if groups != len(self._groups):
            return
        self._done = done
        for name, value in self._state().items():
            value.copy_(torch.tensor(snapshot[name]).view(value.shape))
        self._finished = {name: value.copy() for name, value in snapshot.items() if name.startswith("fold")}
        for fold in range(turns):
            columns = (snapshot[f"curve{fold}.{field.name}"].copy() for field in fields(_GroupEpoch))
            self._curves.append([_GroupEpoch(*epoch) for epoch in zip(*columns, strict=True)])

    def close(self) -> None:
        """Return the trial's memory. Its weights cannot be asked for afterwards."""
        while self._groups:
            self._groups.pop().close()
        self._finished = {}
        self.__dict__.pop("_supply", None)
        hold_freed_memory(False)
        if self._device.type == "cuda":
            if self._settings.architecture.model == "transfer":
                gc.collect()  # The parts of a cut backbone refer to themselves.
            torch.cuda.empty_cache()

    def _state(self) -> dict[str, torch.Tensor]:
        return {f"{group.folds[0]}.{name}": value for group in self._groups for name, value in group.state()}

    def _group(self, folds: Sequence[int]) -> FoldGroup:
        return FoldGroup(
            folds, self._data, self._settings, self._supply,
            seed=self._seed, engine=self._engine, device=self._device, captured=self._captured,
        )  # fmt: skip

    def _train_alone(self, fold: int) -> Iterator[tuple[int, int]]:
        hold_freed_memory(False)
        group = self._group([fold])
        hold_freed_memory(True)
        curve, last = [], self._settings.optimisation.epochs
        for epoch in range(1, last + 1):
            curve.append(_advance(group, epoch, self.threads))
            if epoch < last:
                yield fold, epoch
        self._finished |= _fold_weights(group)
        self._curves.append(curve)
        group.close()
        del group
        hold_freed_memory(False)  # A checkpoint needs the room, and the next fold would not fit the gaps.
        yield fold, last

    def _advance_all(self, epoch: int) -> list[_GroupEpoch]:
        if self.threads == 1 or self._device.type != "cpu" or is_fused(self._settings.architecture):
            return [_advance(group, epoch, self.threads) for group in self._groups]
        # PyTorch's layers round differently on several threads, so each thread gets folds of its own.
        threads_each = max(1, self.threads // self._data.fold_count)
        start = time.perf_counter()
        with ThreadPoolExecutor(self.threads) as pool:
            parts = list(pool.map(lambda group: _advance(group, epoch, threads_each), self._groups))
        elapsed = time.perf_counter() - start
        return [replace(part, seconds=elapsed / len(parts)) for part in parts]

    def _pool(self, number: int, parts: Sequence[_GroupEpoch]) -> Epoch:
        data = self._data
        in_fold_order = np.concatenate([fold for part in parts for fold in part.probabilities])
        samples = np.empty_like(in_fold_order)
        samples[np.argsort(data.folds, kind="stable")] = in_fold_order
        slice_confusion = None
        if self._settings.architecture.model != "cnn3d":
            slice_confusion = np.zeros((data.classes, data.classes), dtype=np.int64)
            np.add.at(slice_confusion, (data.labels[:, None], samples.argmax(-1)), 1)
        return Epoch(
            number=number,
            losses=np.concatenate([part.losses for part in parts]),
            probabilities=samples.mean(1),
            slice_confusion=slice_confusion,
            learning_rate=learning_rate(self._settings.optimisation, number),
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


def _advance(group: FoldGroup, epoch: int, threads: int) -> _GroupEpoch:
    torch.set_num_threads(threads)
    start = time.perf_counter()
    losses, probabilities = group.train(epoch), group.score()
    if not all(np.isfinite(values).all() for values in (losses, *probabilities)):
        raise Diverged(f"Training diverged in epoch {epoch}. Try a lower learning rate.")
    return _GroupEpoch(losses, probabilities, time.perf_counter() - start)


def _fold_weights(group: FoldGroup) -> dict[str, np.ndarray]:
    return {
        f"fold{fold}.{name}": value
        for position, fold in enumerate(group.folds)
        for name, value in group.network.fold_state(position).items()
    }
