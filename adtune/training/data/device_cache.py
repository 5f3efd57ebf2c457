"""What a process keeps of its cohort from trial to trial: device copies and frozen features."""

import warnings
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

Kept = TypeVar("Kept")

_kept: dict[str, tuple[Hashable, Any]] = {}


def keep(slot: str, content: str, details: Hashable, make: Callable[[], Kept]) -> Kept:
    """One value a slot, made again when the key changes. Content without a name is never kept."""
    if not content:
        return make()
    if slot not in _kept or _kept[slot][0] != (content, details):
        _kept.pop(slot, None)  # Frees its memory before the successor takes any.
        _kept[slot] = (content, details), make()
    return _kept[slot][1]


def shared_tensor(array: np.ndarray) -> Tensor:
    """A tensor on the memory of an array, which may be read-only."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.asarray(array))


def placed(samples: Tensor, device: torch.device, room: int) -> Tensor:
    """On the device if ``room`` bytes allow; else they stay on the host, to be streamed."""
    return samples.to(device) if samples.nbytes <= room else samples
