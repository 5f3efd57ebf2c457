"""How much of a machine or a cluster each trial gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from adtune.training.footprint import Footprint
from adtune.tuning.options import RunOptions

GB = 10**9
WORKER_BYTES = 600 * 10**6  # A process with torch loaded
MOST_BYTES_TOGETHER = 8 * GB  # Folds that need more on a CPU run one after another

_ASSUMED_GPU_BYTES = 16 * GB  # Ray does not tell a GPU's size. The worker goes by the real one.
_GPU_SHARES = (0.25, 0.5, 1.0)
_TRIALS_SHARE_OF_MEMORY = 0.7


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

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus}

    def places(self, node: Node) -> int:
        """How many such trials the node holds."""
        by_cpu = node.cpus // self.cpus
        return min(by_cpu, node.gpus * int(1 / self.gpus)) if self.gpus else by_cpu


def host_bytes(footprint: Footprint) -> int:
    together = footprint.together_bytes
    return WORKER_BYTES + (together if together <= MOST_BYTES_TOGETHER else footprint.sequential_bytes)


def memory_for(request: Request, node: Node) -> int:
    """The bytes that a trial on CPUs may plan with."""
    share = _TRIALS_SHARE_OF_MEMORY * node.memory * request.cpus / node.cpus
    return int(min(share, MOST_BYTES_TOGETHER))


def wanted_at_once(budget: int | None, remaining: float) -> float:
    """Beyond this, trials get wider instead of more: the sampler and pruning learn from ended trials."""
    if budget is None:
        return 16
    return max(1, min(remaining, max(4, budget // 4)))


def request_for(
    footprint: Footprint, cohort_bytes: int, nodes: Sequence[Node], options: RunOptions, at_once: float
) -> Request:
    """Few sizes come out of this, since an actor is reused only by a trial of its own size."""
    gpus = _capped(sum(node.gpus for node in nodes), options.gpus)
    share = options.gpus_per_trial
    if share is None and (gpus or options.gpus):
        needed = (footprint.together_bytes + 2 * cohort_bytes + WORKER_BYTES) / _ASSUMED_GPU_BYTES
        share = next((each for each in _GPU_SHARES if each >= max(needed, gpus / at_once)), 1.0)
    usable = [node for node in nodes if node.cpus]
    if share or options.cpus_per_trial or not usable:
        return Request(options.cpus_per_trial or 1, share or 0)

    cpus = _capped(sum(node.cpus for node in usable), options.cpus)
    for_speed = min(int(cpus / at_once), *(node.cpus for node in usable))
    # Memory is booked through cores: a large trial takes more of them, and uses them as threads.
    roomiest = max(usable, key=lambda node: node.memory)
    bytes_per_cpu = _TRIALS_SHARE_OF_MEMORY * roomiest.memory / roomiest.cpus
    for_memory = min(math.ceil(host_bytes(footprint) / bytes_per_cpu), roomiest.cpus, cpus)
    return Request(max(1, for_speed, for_memory))


def places_for(request: Request, nodes: Sequence[Node], options: RunOptions) -> float:
    """How many such trials may be under way."""
    return min(sum(request.places(node) for node in nodes), places_allowed(request, options))


def places_allowed(request: Request, options: RunOptions) -> float:
    """By ``--cpus`` and ``--gpus``."""
    places = math.inf if options.cpus is None else options.cpus // request.cpus
    if options.gpus is not None and request.gpus:
        places = min(places, options.gpus * int(1 / request.gpus))
    return places


def _capped(present: int, most: int | None) -> int:
    return present if most is None else min(present, most)
