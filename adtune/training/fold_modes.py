"""The two ways to train a trial's folds: together, or one after another where memory is short."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
import torch

from adtune.training.allocator import hold_freed_memory
from adtune.training.fold_group import FoldGroup, GroupEpoch


class Mode(Protocol):
    @property
    def counts(self) -> tuple[int, int]:
        """How many groups train together, and how many sequential folds have finished."""

    def train_ahead(self, threads: int) -> tuple[int, int] | None:
        """Train one epoch of one fold, and say which. None once ``epoch`` can be called."""

    def epoch(self, number: int, threads: int) -> list[GroupEpoch]: ...
    def weights(self) -> dict[str, np.ndarray]: ...
    def snapshot(self) -> dict[str, np.ndarray]: ...
    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None: ...


class FoldsTogether:
    """All folds advance an epoch at a time.

    PyTorch's layers round differently on several threads. With ``thread_each``, a thread gets whole groups.
    """

    def __init__(self, groups: Sequence[FoldGroup], *, thread_each: bool) -> None:
        self._groups, self._thread_each = groups, thread_each
        self.counts = len(groups), 0

    def train_ahead(self, threads: int) -> None:
        return None

    def epoch(self, number: int, threads: int) -> list[GroupEpoch]:
        if threads == 1 or not self._thread_each:
            return [group.run_epoch(number, threads) for group in self._groups]
        share = max(1, threads // sum(len(group.folds) for group in self._groups))
        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            parts = list(pool.map(lambda group: group.run_epoch(number, share), self._groups))
        elapsed = time.perf_counter() - start
        return [part._replace(seconds=elapsed / len(parts)) for part in parts]

    def weights(self) -> dict[str, np.ndarray]:
        return {name: value for group in self._groups for name, value in group.weights().items()}

    def snapshot(self) -> dict[str, np.ndarray]:
        return {name: value.to("cpu", copy=True).numpy() for name, value in self._state().items()}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        for name, value in self._state().items():
            value.copy_(torch.tensor(snapshot[name]).view(value.shape))

    def _state(self) -> dict[str, torch.Tensor]:
        return {f"{group.folds[0]}.{name}": value for group in self._groups for name, value in group.state()}


class SequentialFolds:
    """Each fold trains to its end before the next is built. The epochs are then read from their curves."""

    def __init__(self, new_group: Callable[[Sequence[int]], FoldGroup], folds: int, epochs: int) -> None:
        self._new_group, self._folds, self._epochs = new_group, folds, epochs
        self._group: FoldGroup | None = None  # The fold in training,
        self._curve: list[GroupEpoch] = []  # and its epochs so far
        self._weights: dict[str, np.ndarray] = {}  # Of the finished folds,
        self._curves: list[list[GroupEpoch]] = []  # and their epochs

    @property
    def counts(self) -> tuple[int, int]:
        return 0, len(self._curves)

    def train_ahead(self, threads: int) -> tuple[int, int] | None:
        fold, epoch = len(self._curves), len(self._curve) + 1
        if fold == self._folds:
            return None
        if self._group is None:
            hold_freed_memory(False)
            self._group = self._new_group([fold])
            hold_freed_memory(True)
        self._curve.append(self._group.run_epoch(epoch, threads))
        if epoch == self._epochs:
            self._weights |= self._group.weights()
            self._curves.append(self._curve)
            self._group, self._curve = None, []
            hold_freed_memory(False)  # A checkpoint needs the room, and the next fold would not fit the gaps.
        return fold, epoch

    def epoch(self, number: int, threads: int) -> list[GroupEpoch]:
        return [curve[number - 1] for curve in self._curves]

    def weights(self) -> dict[str, np.ndarray]:
        return self._weights

    def snapshot(self) -> dict[str, np.ndarray]:
        return self._weights | {
            f"curve{fold}.{name}": np.array([getattr(epoch, name) for epoch in curve])
            for fold, curve in enumerate(self._curves)
            for name in GroupEpoch._fields
        }

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        self._weights = {name: value.copy() for name, value in snapshot.items() if name.startswith("fold")}
        for fold in range(snapshot["counts"][1]):
            columns = (snapshot[f"curve{fold}.{name}"].copy() for name in GroupEpoch._fields)
            self._curves.append([GroupEpoch(*epoch) for epoch in zip(*columns, strict=True)])
