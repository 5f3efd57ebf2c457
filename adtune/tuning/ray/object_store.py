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
from adtune.training.families import FAMILIES
from adtune.tuning.resources import GB
from adtune.tuning.search.messages import Objective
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


def fetch_pretrained(architectures: Iterable[Architecture]) -> dict[tuple[str, ...], Arrays]:
    """What the families must fetch, each source once."""
    wanted = {FAMILIES[each.model].source(each): each for each in architectures}
    return {source: FAMILIES[each.model].fetch(each) for source, each in wanted.items() if source}


def _lower_priority() -> None:
    """Ray lowers its workers' priority, so at the usual one a slow filter would hold up every trial."""
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(19)


class ObjectStore:
    """Filtering runs beside the scheduling, and starts before Ray has. ``put`` is ``ray.put``."""

    def __init__(
        self, objective: Objective, scans: Scans, pretrained: dict[tuple[str, ...], Arrays], threads: int
    ) -> None:
        self.objective, self.scans = objective, scans
        self._pretrained = pretrained
        self._pretrained_refs: dict[tuple[str, ...], Any] = {}
        self._cohorts: dict[str, Future[Any]] = {}  # The least recently asked for comes first.
        self._kept = max(LEAST_KEPT, KEPT_BYTES // scans.bytes)
        self._one_at_a_time = ThreadPoolExecutor(1)
        self._filtering = ThreadPoolExecutor(threads, initializer=_lower_priority)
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
        self._pretrained_refs.clear()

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

    def prefetch(self, specs: Iterable[Filter]) -> None:
        """Filter ahead, so that no worker waits for it, unless the results could not all be kept."""
        named = {filter_name(spec): spec for spec in specs}
        if len(named.keys() | self._cohorts.keys()) <= self._kept:
            for name, spec in named.items():
                if name not in self._cohorts:
                    self.cohort(spec)

    def backbone(self, settings: Settings) -> Any:
        key = FAMILIES[settings.architecture.model].source(settings.architecture)
        if not key or self._put is None:
            return None
        if key not in self._pretrained_refs:
            self._pretrained_refs[key] = self._put(self._pretrained[key])
        return self._pretrained_refs[key]

    def _make(self, spec: Filter) -> Any:
        filtered = np.empty((self.scans.count, *self.scans.shape), np.float32)

        def fill(index: int) -> None:
            filtered[index] = apply_filter(self.scans.read(index), spec)

        list(self._filtering.map(fill, range(self.scans.count)))
        data = self.objective.fold_data(filtered, filter_name(spec))
        _ = data.statistics  # Here, once, and not by every trial
        self._decided.wait()
        return self._put(data) if self._put else None
