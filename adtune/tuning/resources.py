"""How much of a machine or a cluster each trial gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from adtune.errors import InputError
from adtune.tasks import FOLDS
from adtune.training.footprint import Footprint

GB = 10**9
WORKER_BYTES = 600 * 10**6  # A process with torch loaded
MOST_BYTES_TOGETHER = 8 * GB  # Folds that need more on a CPU run one after another

_ASSUMED_GPU_BYTES = 16 * GB  # Ray does not tell a GPU's size. The worker goes by the real one.
_GPU_SHARES = (0.25, 0.5, 1.0)
_TRIALS_SHARE_OF_MEMORY = 0.7


@dataclass(frozen=True, kw_only=True)
class Compute:
    """What the user allows. ``cpus`` and ``gpus`` are the most that the whole search takes."""

    address: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    wait: float = 30.0  # Seconds for a cluster to gain a node that can hold a trial

    def __post_init__(self) -> None:
        for flag, value, least in (
            ("--cpus", self.cpus, 1),
            ("--cpus-per-trial", self.cpus_per_trial, 1),
            ("--gpus", self.gpus, 0),
        ):
            if value is not None and value < least:
                raise InputError(f"{flag} must be at least {least}, but is {value}.")
        if self.gpus_per_trial is not None and not (
            self.gpus_per_trial == 0 or 0.01 <= self.gpus_per_trial <= 1
        ):
            raise InputError(f"--gpus-per-trial must be 0, or from 0.01 to 1, but is {self.gpus_per_trial}.")
        for kind, each, most in (
            ("cpus", self.cpus_per_trial, self.cpus),
            ("gpus", self.gpus_per_trial, self.gpus),
        ):
            if each is not None and most is not None and each > most:
                raise InputError(
                    f"--{kind}-per-trial {each:g} is more than --{kind} {most}. Raise the latter."
                )


@dataclass(frozen=True)
class Node:
    id: str
    cpus: int
    gpus: int
    memory: int  # Bytes


@dataclass(frozen=True)
class Request:
    cpus: int
    gpus: float = 0

    def __str__(self) -> str:
        return f"{self.cpus} CPU and {self.gpus:g} GPU"

    def places(self, node: Node) -> int:
        """How many such trials the node holds."""
        by_cpu = node.cpus // self.cpus
        return min(by_cpu, node.gpus * int(1 / self.gpus)) if self.gpus else by_cpu


def least_bytes(footprint: Footprint) -> int:
    """With the folds one after another: one in training, and the finished ones' weights."""
    return footprint.fold_bytes + 4 * footprint.parameters * (FOLDS - 1)


def host_bytes(footprint: Footprint) -> int:
    together = FOLDS * footprint.fold_bytes
    return WORKER_BYTES + (together if together <= MOST_BYTES_TOGETHER else least_bytes(footprint))


def memory_for(request: Request, node: Node) -> int:
    """The bytes that a trial on CPUs may plan with."""
    share = _TRIALS_SHARE_OF_MEMORY * node.memory * request.cpus / node.cpus
    return int(min(share, MOST_BYTES_TOGETHER))


def wanted_at_once(budget: int | None, remaining: int | None) -> float:
    """Beyond this, trials get wider instead of more: the sampler and pruning learn from ended trials."""
    if budget is None or remaining is None:
        return 16
    return max(1, min(remaining, max(4, budget // 4)))


def request_for(
    footprint: Footprint, cohort_bytes: int, nodes: Sequence[Node], compute: Compute, at_once: float
) -> Request:
    """Few sizes come out of this, since an actor is reused only by a trial of its own size."""
    gpus = _capped(sum(node.gpus for node in nodes), compute.gpus)
    share = compute.gpus_per_trial
    if share is None and (gpus or compute.gpus):
        needed = (FOLDS * footprint.fold_bytes + 2 * cohort_bytes + WORKER_BYTES) / _ASSUMED_GPU_BYTES
        share = next((each for each in _GPU_SHARES if each >= max(needed, gpus / at_once)), 1.0)
    usable = [node for node in nodes if node.cpus]
    if share or compute.cpus_per_trial or not usable:
        return Request(compute.cpus_per_trial or 1, share or 0)

    cpus = _capped(sum(node.cpus for node in usable), compute.cpus)
    for_speed = min(int(cpus / at_once), *(node.cpus for node in usable))
    # Memory is booked through cores: a large trial takes more of them, and uses them as threads.
    roomiest = max(usable, key=lambda node: node.memory)
    bytes_per_cpu = _TRIALS_SHARE_OF_MEMORY * roomiest.memory / roomiest.cpus
    for_memory = min(math.ceil(host_bytes(footprint) / bytes_per_cpu), roomiest.cpus, cpus)
    return Request(max(1, for_speed, for_memory))


def places_for(request: Request, nodes: Sequence[Node], compute: Compute, *, extra: int = 0) -> int:
    """How many such trials may be under way. ``extra`` ones wait, which makes an autoscaler add nodes."""
    places = extra + sum(request.places(node) for node in nodes)
    if compute.cpus is not None:
        places = min(places, compute.cpus // request.cpus)
    if compute.gpus is not None and request.gpus:
        places = min(places, compute.gpus * int(1 / request.gpus))
    return places


def _capped(present: int, most: int | None) -> int:
    return present if most is None else min(present, most)
