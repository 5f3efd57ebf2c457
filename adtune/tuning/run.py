"""Running the trials that a ledger still lacks."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module

import numpy as np

from adtune.settings import Settings
from adtune.tuning.ray.object_store import Scans, Stores, fetch_backbones
from adtune.tuning.ray.runtime import current_runtime, local_cpus, sharing_ray
from adtune.tuning.resources import Compute
from adtune.tuning.search.controller import Controller
from adtune.tuning.search.listeners import Listener
from adtune.tuning.search.messages import Problem
from adtune.tuning.space.dimensions import Space
from adtune.workspace.cohorts.store import StoredCohort
from adtune.workspace.searches.ledger import Arrays, Ledger
from adtune.workspace.searches.records import Links, SearchRecord


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a search and its inner searches share. ``points`` stand for the space's settings."""

    cohort: StoredCohort
    space: Space
    points: Sequence[Settings]
    engine: str = "auto"
    compute: Compute = field(default_factory=Compute)
    deadline: float = math.inf  # By time.monotonic

    @cached_property
    def backbones(self) -> dict[tuple[str, str], Arrays]:
        return fetch_backbones(point.architecture for point in self.points)


def inputs_of(search: SearchRecord, plan: Plan) -> tuple[Problem, Scans]:
    """Only the scans of the search's own subjects can be reached through these."""
    everyone = plan.cohort.task(search.task, "cv")
    position = {subject: index for index, subject in enumerate(search.subjects)}
    records = [scan for scan in everyone.scans if scan.subject in position]
    problem = Problem(
        id=search.id,
        metric=search.metric,
        seed=search.seed,
        engine=plan.engine,
        classes=len(search.task.classes),
        labels=np.array(search.labels),
        folds=np.array(search.folds),
        scan_subjects=np.array([position[scan.subject] for scan in records]),
    )
    return problem, Scans(len(records), plan.cohort.shape, lambda index: plan.cohort.read(records[index]))


def run_search(ledger: Ledger, plan: Plan, listeners: Sequence[Listener] = ()) -> None:
    """Ray is started only if there is something to train."""
    controller = Controller(ledger, plan.space, listeners)
    try:
        if controller.peek() is None:
            _tell_start(controller, plan, Links())
        else:
            _train(controller, plan)
    finally:
        for listener in listeners:
            listener.search_ended(ledger)
    controller.raise_if_all_failed()


def _train(controller: Controller, plan: Plan) -> None:
    ledger = controller.ledger
    problem, scans = inputs_of(ledger.search, plan)
    with sharing_ray(), closing(Stores(problem, scans, plan.backbones, local_cpus(plan.compute))) as stores:
        # Starting Ray is mostly waiting, which leaves time to filter the first cohort and to import Tune.
        if first := controller.peek():
            stores.cohort(Settings.from_params(first.params).filter)
        import ray

        with ThreadPoolExecutor(1) as importer:
            importer.submit(import_module, "adtune.tuning.ray.tuner")
            runtime = current_runtime(plan.compute, scans.bytes)
        from adtune.tuning.ray.placement import Dispatcher
        from adtune.tuning.ray.tuner import run_trials

        stores.open(ray.put)
        ledger.publish_links(runtime.links)
        _tell_start(controller, plan, runtime.links)
        filters = dict.fromkeys(point.filter for point in plan.points)
        dispatcher = Dispatcher(
            controller, stores, plan.compute, embedded=runtime.embedded, filters=[*filters]
        )
        run_trials(dispatcher, runtime.scratch, deadline=plan.deadline)


def _tell_start(controller: Controller, plan: Plan, links: Links) -> None:
    for listener in controller.listeners:
        listener.search_started(controller.ledger, links)
        listener.budget_known(controller.budget, plan.deadline - time.monotonic())
