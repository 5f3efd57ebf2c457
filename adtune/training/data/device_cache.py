"""What a process caches of its cohort from trial to trial: device copies and frozen features."""

import warnings
from collections.abc import Callable, Hashable

import numpy as np
import torch
from torch import Tensor

from adtune.training.data.fold_data import FoldData

_cache: dict[str, tuple[Hashable, Tensor]] = {}


def cached(slot: str, content: str, details: Hashable, make: Callable[[], Tensor]) -> Tensor:
    """One tensor a slot, made again when the key changes. Content without a name is never cached."""
    if not content:
        return make()
    if slot not in _cache or _cache[slot][0] != (content, details):
        _cache.pop(slot, None)  # Frees its memory before the successor takes any.
        _cache[slot] = (content, details), make()
    return _cache[slot][1]


def cached_scans(data: FoldData, device: torch.device, spare_bytes: int) -> Tensor:
    # A CPU has no copy to cache, and its view would pin the last trial's cohort in Ray's store.
    name = "" if device.type == "cpu" else data.key
    place = device, data.scans.nbytes <= spare_bytes
    return cached("scans", name, place, lambda: to_device(shared_tensor(data.scans), device, spare_bytes))


def shared_tensor(array: np.ndarray) -> Tensor:
    """A tensor on the memory of an array, which may be read-only."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.asarray(array))


def to_device(samples: Tensor, device: torch.device, spare_bytes: int) -> Tensor:
    """On the device if they fit; else they stay on the host, to be streamed."""
    return samples.to(device) if samples.nbytes <= spare_bytes else samples
