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
from adtune.tasks import classes_of
from adtune.tuning.conductor import Conductor
from adtune.tuning.listeners import Listener
from adtune.tuning.messages import Problem
from adtune.tuning.resources import Compute
from adtune.tuning.runtime import current_runtime, local_cpus, sharing_ray
from adtune.tuning.space import Space
from adtune.tuning.stores import Scans, Stores, fetch_backbones
from adtune.workspace.cohort_store import StoredCohort
from adtune.workspace.ledger import Arrays, Ledger
from adtune.workspace.ledger_records import Links, SearchRecord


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
        classes=len(classes_of(search.task)),
        labels=np.array(search.labels),
        folds=np.array(search.folds),
        scan_subjects=np.array([position[scan.subject] for scan in records]),
    )
    return problem, Scans(len(records), plan.cohort.shape, lambda index: plan.cohort.read(records[index]))


def run_search(ledger: Ledger, plan: Plan, listeners: Sequence[Listener] = ()) -> None:
    """Ray is started only if there is something to train."""
    conductor = Conductor(ledger, plan.space, listeners)
    try:
        if conductor.peek() is None:
            _tell_start(conductor, plan, Links())
        else:
            _train(conductor, plan)
    finally:
        for listener in listeners:
            listener.search_ended(ledger)
    conductor.check_hope()


def _train(conductor: Conductor, plan: Plan) -> None:
    ledger = conductor.ledger
    problem, scans = inputs_of(ledger.search, plan)
    with sharing_ray(), closing(Stores(problem, scans, plan.backbones, local_cpus(plan.compute))) as stores:
        # Starting Ray is mostly waiting, which leaves time to filter the first cohort and to import Tune.
        if first := conductor.peek():
            stores.cohort(Settings.from_params(first.params).filter)
        import ray

        with ThreadPoolExecutor(1) as importer:
            importer.submit(import_module, "adtune.tuning.scheduling")
            runtime = current_runtime(plan.compute, scans.bytes)
        from adtune.tuning.dispatch import Dispatcher
        from adtune.tuning.scheduling import run_trials

        stores.open(ray.put)
        ledger.publish_links(runtime.links)
        _tell_start(conductor, plan, runtime.links)
        filters = dict.fromkeys(point.filter for point in plan.points)
        dispatcher = Dispatcher(
            conductor, stores, plan.compute, embedded=runtime.embedded, filters=[*filters]
        )
        run_trials(dispatcher, runtime.scratch, deadline=plan.deadline)


def _tell_start(conductor: Conductor, plan: Plan, links: Links) -> None:
    for listener in conductor.listeners:
        listener.search_started(conductor.ledger, links)
        listener.budget_known(conductor.budget, plan.deadline - time.monotonic())
