"""Running the trials that a ledger still lacks."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from optuna.samplers import BaseSampler

from adtune.errors import InputError
from adtune.settings import Settings
from adtune.tuning.options import RunOptions
from adtune.tuning.ray.object_store import ObjectStore, Scans, fetch_pretrained
from adtune.tuning.ray.shared_runtime import current_runtime, sharing_ray
from adtune.tuning.search.controller import Controller
from adtune.tuning.search.listeners import Listener
from adtune.tuning.search.messages import Objective
from adtune.tuning.space.dimensions import Space
from adtune.workspace.cohorts.store import StoredCohort
from adtune.workspace.searches.ledger import Arrays, Ledger
from adtune.workspace.searches.records import Links, SearchRecord


@dataclass(frozen=True, kw_only=True)
class SearchJob:
    """What a search and its inner searches share. ``points`` are a sample of the space's settings."""

    cohort: StoredCohort
    space: Space
    points: Sequence[Settings]
    options: RunOptions = field(default_factory=RunOptions)
    deadline: float = math.inf  # By time.monotonic
    sampler: BaseSampler | None = None
    callbacks: Sequence[Any] = ()  # Ray Tune's

    def __post_init__(self) -> None:
        if not isinstance(self.sampler, BaseSampler | None):
            raise InputError(
                f"'sampler' must be an Optuna sampler, such as RandomSampler(), not {self.sampler!r}."
            )
        if self.callbacks:
            from adtune.tuning.ray.plugins import check_callbacks

            check_callbacks(self.callbacks)

    @cached_property
    def pretrained(self) -> dict[tuple[str, ...], Arrays]:
        return fetch_pretrained(point.architecture for point in self.points)


def inputs_of(search: SearchRecord, job: SearchJob) -> tuple[Objective, Scans]:
    """Only the scans of the search's own subjects can be reached through these."""
    everyone = job.cohort.task(search.task, "cv")
    position = {subject: index for index, subject in enumerate(search.subjects)}
    records = [scan for scan in everyone.scans if scan.subject in position]
    objective = Objective(
        id=search.id,
        metric=search.metric,
        seed=search.seed,
        classes=len(search.task.classes),
        labels=np.array(search.labels),
        folds=np.array(search.folds),
        scan_subjects=np.array([position[scan.subject] for scan in records]),
    )
    return objective, Scans(len(records), job.cohort.shape, lambda index: job.cohort.read(records[index]))


def run_search(ledger: Ledger, job: SearchJob, listeners: Sequence[Listener] = ()) -> None:
    """Ray is started only if there is something to train."""
    controller = Controller(ledger, job.space, listeners, job.sampler)
    try:
        if controller.next_trial() is None:
            _notify_start(controller, job, Links())
        else:
            _train(controller, job)
    finally:
        for listener in listeners:
            listener.search_ended(ledger)
    controller.raise_if_all_failed()


def _train(controller: Controller, job: SearchJob) -> None:
    ledger = controller.ledger
    objective, scans = inputs_of(ledger.search, job)
    with (
        sharing_ray(),
        closing(ObjectStore(objective, scans, job.pretrained, job.options.local_cpus)) as store,
    ):
        # Starting Ray is mostly waiting, which leaves time to filter the first cohort and to import Tune.
        if first := controller.next_trial():
            store.cohort(Settings.from_params(first.params).filter)
        import_module("adtune.tuning.ray.runtime")  # Two threads that import Ray at once can deadlock.
        with ThreadPoolExecutor(1) as importer:
            importer.submit(import_module, "adtune.tuning.ray.tuner")
            runtime = current_runtime(job.options, scans.bytes)
        from adtune.tuning.ray.dispatcher import Dispatcher
        from adtune.tuning.ray.tuner import run_trials

        store.open(runtime.put)
        ledger.publish_links(runtime.links)
        _notify_start(controller, job, runtime.links)
        filters = dict.fromkeys(point.filter for point in job.points)
        dispatcher = Dispatcher(controller, store, job.options, embedded=runtime.embedded, filters=[*filters])
        run_trials(dispatcher, runtime.scratch, deadline=job.deadline, callbacks=job.callbacks)


def _notify_start(controller: Controller, job: SearchJob, links: Links) -> None:
    for listener in controller.listeners:
        listener.search_started(controller.ledger, links)
        listener.budget_known(controller.budget, job.deadline - time.monotonic())
