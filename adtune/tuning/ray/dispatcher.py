"""Placing trials on workers, and telling the controller what the workers report or when they die."""

import logging
import re
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import ray

from adtune.errors import InputError, RunError
from adtune.settings import Filter, Settings
from adtune.training.footprint import Footprint, estimate
from adtune.tuning import resources
from adtune.tuning.options import RunOptions
from adtune.tuning.ray.object_store import ObjectStore
from adtune.tuning.ray.runtime import live_nodes
from adtune.tuning.resources import GB, Request
from adtune.tuning.search.controller import ATTEMPTS, Controller, LiveTrial
from adtune.tuning.search.messages import Assignment, Message, WorkerInfo
from adtune.workspace.searches.ledger import Arrays

_PLACES_ASKED_OF_AN_AUTOSCALER = 4
_MOST_FILTERS_AHEAD = 8
_NODES_SECONDS = 2.0

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Placement:
    """One attempt at a trial. It has an actor and a node once Tune has found it a place."""

    trial: LiveTrial
    name: str
    settings: Settings
    footprint: Footprint
    request: Request
    scans: Future[Any]
    failed_starts: int  # The dispatcher's count when it was made
    actor: Any = None
    node: str | None = None
    begun: bool = False

    def snapshot(self) -> Arrays:
        return self._collect(self.actor.pack_snapshot.remote())

    def weights(self) -> Arrays:
        return self._collect(self.actor.pack_weights.remote())

    def _collect(self, first: Any) -> Arrays:
        arrays: Arrays = {}
        part = ray.get(first)
        while part:
            arrays |= {name: np.array(array, order="C") for name, array in part.items()}  # Out of the store
            part = first = None  # Frees this part's room in the store for the next.
            part = ray.get(self.actor.next_part.remote())
        return arrays


class Dispatcher:
    def __init__(
        self,
        controller: Controller,
        store: ObjectStore,
        options: RunOptions,
        *,
        embedded: bool,
        filters: Sequence[Filter] = (),
    ) -> None:
        """``filters`` are those that the space offers."""
        self.controller = controller
        self.placements: dict[str, Placement] = {}
        self._store, self._options, self._embedded = store, options, embedded
        self._at_once = resources.wanted_at_once(controller.budget, controller.remaining)
        self._nodes = live_nodes()
        self._nodes_seen = self._last_room = time.monotonic()
        self._last_request: Request | None = None  # A guess at the next one
        self._most_held: Counter[str | None] = Counter()
        self._workers: set[WorkerInfo] = set()
        self._demand: list[Any] = []
        self._failed_starts = 0  # Since a new worker last came up; workers that die together count once
        self._version = version("adtune")
        self._warned_of_gpu = False
        # Many filters are a sample of a range, and a short search would not get round to each.
        few = len(filters) <= min(_MOST_FILTERS_AHEAD, controller.remaining / 4)
        self._to_prefetch = filters if few else ()

    def place(self, key: str) -> Placement | None:
        """The next trial, if there is room. Its settings are chosen only then, knowing the most."""
        full = self._last_request and not self._has_room(self._last_request)
        if full or (trial := self.controller.next_trial()) is None:
            return None
        settings, scans = Settings.from_params(trial.params), self._store.scans
        folds = self.controller.ledger.search.fold_count
        footprint = estimate(settings, scans.shape, self._store.objective.classes, scans.count, folds)
        self._last_request = resources.request_for(
            footprint, scans.bytes, self._nodes, self._options, self._at_once
        )
        if not self._has_room(self._last_request):
            return None
        cohort = self._store.cohort(settings.filter)
        name = f"{self.controller.ledger.search.name} trial {trial.number}"
        self.placements[key] = Placement(
            self.controller.take(), name, settings, footprint, self._last_request, cohort, self._failed_starts
        )
        return self.placements[key]

    def receive(self, key: str, actor: Any, message: Message | WorkerInfo, *, last: bool) -> None:
        """Take in a worker's message, and unless it is the trial's ``last``, have the next epoch trained."""
        placement = self.placements[key]
        try:
            if not isinstance(message, WorkerInfo):
                self._store.prefetch(self._to_prefetch)  # Any earlier, it would slow the workers' start.
                self._to_prefetch = ()
                self.controller.record(placement.trial, message, placement, last=last)
            elif placement.begun:
                self.lose(key, RunError("The worker did not receive the scans."))
                return
            else:
                self._register(placement, actor, message)
                last = not self._begin(placement)
        except ray.exceptions.RayTaskError as error:
            self.controller.fail(placement.trial, f"Its weights could not be handed over: {error.cause!r}")
            last = True
        except ray.exceptions.RayError as error:  # The worker died while it handed something over.
            if last:  # Otherwise Tune notices at the next step.
                self.lose(key, error)
            return
        if last:
            del self.placements[key]
        elif placement.begun:
            actor.run_epoch.options(name=f"TrialActor({placement.name})").remote(self._threads(placement))

    def lose(self, key: str, error: BaseException) -> None:
        if (placement := self.placements.pop(key, None)) is None:
            return
        lines = str(error).strip().splitlines() or [type(error).__name__]
        trial = placement.trial
        if isinstance(error, ray.exceptions.RayTaskError) and isinstance(error.cause, RunError):
            self.controller.fail(trial, str(error.cause))
        elif placement.node is not None:
            log.info(f"Trial {trial.number} lost its worker.")
            self.controller.lose(trial, lines[0].partition(". ")[0])
        else:  # The worker had not seen the trial yet, so the trial is not to blame.
            self._failed_starts += placement.failed_starts >= self._failed_starts
            if self._failed_starts == ATTEMPTS:
                cause = next((line for line in reversed(lines) if re.match(r"\w+Error: ", line)), lines[0])
                raise InputError(
                    f"Workers keep dying as they start: {cause[:300]}\n"
                    f"Every node needs adtune {self._version} and its dependencies, and free memory."
                )
            self.controller.put_back(trial)

    def lose_all(self, error: BaseException) -> None:
        """Tune gives up as a whole when Ray ends a worker for memory. The largest running trial is blamed."""
        sizes = {key: (each.begun, each.footprint.fold_bytes) for key, each in self.placements.items()}
        if sizes:
            self.lose(max(sizes, key=sizes.__getitem__), error)
        while self.placements:
            self.controller.put_back(self.placements.popitem()[1].trial)

    def watch_nodes(self) -> None:
        """Notice nodes that come and go, and refuse to wait for ever for one that can hold a trial."""
        now = time.monotonic()
        if now - self._nodes_seen > _NODES_SECONDS:
            self._nodes, self._nodes_seen = live_nodes(), now
            self._ask_for_nodes()
        requests = {each.request for each in self.placements.values()}
        if not requests or any(request.places(node) for request in requests for node in self._nodes):
            self._last_room = now
        elif self._embedded or now - self._last_room > self._options.wait:
            sizes = ", ".join(sorted({str(Request(node.cpus, node.gpus)) for node in self._nodes}))
            remedy = "" if self._embedded else ", or give --wait for a cluster that is still growing"
            raise InputError(
                f"A trial needs {requests.pop()}, but what there is has {sizes}. "
                f"Lower --gpus, --gpus-per-trial or --cpus-per-trial{remedy}."
            )

    def close(self) -> None:
        while self._demand:
            ray.util.remove_placement_group(self._demand.pop())

    def _ask_for_nodes(self) -> None:
        """An autoscaler adds nodes for placement groups that wait. Empty ones wait, so that no trial has to.

        Tasks cannot stand in for them: while one waits, Ray makes every worker collect its garbage.
        """
        if self._embedded or (request := self._last_request) is None:
            return
        allowed = resources.places_allowed(request, self._options) - len(self.placements)
        wanted = min(allowed, self.controller.remaining, _PLACES_ASKED_OF_AN_AUTOSCALER)
        states = {ray.util.placement_group_table(group).get("state") for group in self._demand}
        if "CREATED" in states or len(self._demand) > wanted:
            self.close()  # Trials have until the next look to take the places that this frees.
        else:
            while len(self._demand) < wanted:
                self._demand.append(ray.util.placement_group([request.bundle]))

    def _has_room(self, request: Request) -> bool:
        wanted = Counter([request, *(each.request for each in self.placements.values())])
        load = sum(
            count / max(1, resources.places_for(each, self._nodes, self._options))
            for each, count in wanted.items()
        )
        return load <= 1 + 1e-9

    def _register(self, placement: Placement, actor: Any, worker: WorkerInfo) -> None:
        if worker.version != self._version:
            raise InputError(
                f"The node {worker.host} has adtune {worker.version}, and the driver has "
                f"{self._version}. Install the same version on every node."
            )
        if placement.request.gpus and not worker.has_gpu and not self._warned_of_gpu:
            self._warned_of_gpu = True
            log.warning(
                f"PyTorch on {worker.host} cannot use its GPU, so its trials run on the CPU. "
                "Install a build of PyTorch for that GPU, or give --gpus 0 to share out the cores better."
            )
        placement.actor, placement.node = actor, worker.node
        if worker not in self._workers:
            self._workers.add(worker)
            self._failed_starts = 0
        if all(node.id != placement.node for node in self._nodes):
            self._nodes = live_nodes()

    def _begin(self, placement: Placement) -> bool:
        trial = placement.trial
        node = next((node for node in self._nodes if node.id == placement.node), None)
        if node is None or not placement.scans.done():
            return True
        needed = placement.footprint.sequential_bytes
        if needed > node.memory and not placement.request.gpus:
            sizes = f"It needs {needed / GB:.1f} GB, and its machine has {node.memory / GB:.1f} GB free."
            self.controller.fail(trial, f"Out of memory. {sizes} Try a smaller network or batch.")
            return False
        placement.begun = True
        assignment = Assignment(
            objective=self._store.objective,
            options=self._options,
            threads=self._threads(placement),
            gpus=placement.request.gpus,
            memory=resources.memory_for(placement.request, node),
        )
        inputs = placement.scans.result(), self._store.backbone(placement.settings)
        placement.actor.begin.remote(assignment, *inputs, self.controller.start(trial))
        return True

    def _threads(self, placement: Placement) -> int:
        """Its own cores, and its part of those that no other trial of this search is going to use.

        On a cluster, which others may share, only cores that this search has held count as spare.
        """
        if self._options.cpus_per_trial:
            return placement.request.cpus
        beside = [each for each in self.placements.values() if each.node in (placement.node, None)]
        here = [each for each in beside if each.node is not None]
        held = sum(each.request.cpus for each in here)
        cores = self._most_held[placement.node] = max(self._most_held[placement.node], held)
        if self._embedded:
            cores = min(self._nodes[0].cpus, self._options.cpus or self._nodes[0].cpus)
        spare = max(0, cores - sum(each.request.cpus for each in beside))
        each_gets, left_over = divmod(spare, len(here))
        return placement.request.cpus + each_gets + (here.index(placement) < left_over)
