"""What workers train on, made once on the driver and kept in Ray's object store.

The store holds one read-only copy on each node that needs it, and forgets it when the driver ends.
"""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from adtune.models.layout import Shape
from adtune.preprocessing.filters import apply_filter, filter_name
from adtune.settings import Architecture, Filter, Settings
from adtune.tuning.resources import GB
from adtune.tuning.search.messages import Problem
from adtune.workspace.searches.ledger import Arrays

KEPT_BYTES = 4 * GB  # Of filtered cohorts, in memory or spilled, beyond those in use
LEAST_KEPT = 2


@dataclass(frozen=True)
class Scans:
    """The cross-validation scans of one search. ``read`` gives the prepared volume at an index."""

    count: int
    shape: Shape
    read: Callable[[int], np.ndarray]

    @property
    def bytes(self) -> int:
        return 4 * self.count * int(np.prod(self.shape))


def fetch_backbones(architectures: Iterable[Architecture]) -> dict[tuple[str, str], Arrays]:
    """Each backbone's weights once. Nothing is imported or fetched unless a transfer model asks."""
    wanted = {_backbone_key(each): each for each in architectures if each.model == "transfer"}
    if not wanted:
        return {}
    from adtune.models.backbone import fetch_backbone

    return {key: fetch_backbone(architecture) for key, architecture in wanted.items()}


def _backbone_key(architecture: Architecture) -> tuple[str, str]:
    return architecture.backbone, architecture.weights


def _give_way() -> None:
    """Ray lowers its workers' priority, so at the usual one a slow filter would hold up every trial."""
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(19)


class ObjectStore:
    """Filtering runs beside the scheduling, and starts before Ray has. ``put`` is ``ray.put``."""

    def __init__(
        self, problem: Problem, scans: Scans, backbones: dict[tuple[str, str], Arrays], threads: int
    ) -> None:
        self.problem, self.scans = problem, scans
        self._backbones = backbones
        self._backbone_refs: dict[tuple[str, str], Any] = {}
        self._cohorts: dict[str, Future[Any]] = {}  # The least recently asked for comes first.
        self._kept = max(LEAST_KEPT, KEPT_BYTES // scans.bytes)
        self._one_at_a_time = ThreadPoolExecutor(1)
        self._filtering = ThreadPoolExecutor(threads, initializer=_give_way)
        self._put: Callable[[object], Any] | None = None
        self._decided = Event()

    def open(self, put: Callable[[object], Any]) -> None:
        self._put = put
        self._decided.set()

    def close(self) -> None:
        self._put = None
        self._decided.set()
        self._filtering.shutdown(cancel_futures=True)
        self._one_at_a_time.shutdown(cancel_futures=True)
        self._cohorts.clear()
        self._backbone_refs.clear()

    def cohort(self, spec: Filter) -> Future[Any]:
        """The reference to the filtered ``FoldData``. Whoever holds the future keeps it in the store."""
        name = filter_name(spec)
        known = name in self._cohorts
        self._cohorts[name] = (
            self._cohorts.pop(name) if known else self._one_at_a_time.submit(self._make, spec)
        )
        if len(self._cohorts) > self._kept:
            del self._cohorts[next(iter(self._cohorts))]
        return self._cohorts[name]

    def expect(self, specs: Iterable[Filter]) -> None:
        """Filter ahead, so that no worker waits for it, unless the results could not all be kept."""
        named = {filter_name(spec): spec for spec in specs}
        if len(named.keys() | self._cohorts.keys()) <= self._kept:
            for name, spec in named.items():
                if name not in self._cohorts:
                    self.cohort(spec)

    def backbone(self, settings: Settings) -> Any:
        if settings.architecture.model != "transfer" or self._put is None:
            return None
        key = _backbone_key(settings.architecture)
        if key not in self._backbone_refs:
            self._backbone_refs[key] = self._put(self._backbones[key])
        return self._backbone_refs[key]

    def _make(self, spec: Filter) -> Any:
        filtered = np.empty((self.scans.count, *self.scans.shape), np.float32)

        def fill(index: int) -> None:
            filtered[index] = apply_filter(self.scans.read(index), spec)

        list(self._filtering.map(fill, range(self.scans.count)))
        data = self.problem.fold_data(filtered, filter_name(spec))
        _ = data.statistics  # Here, once, and not by every trial
        self._decided.wait()
        return self._put(data) if self._put else None
