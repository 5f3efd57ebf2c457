"""Centring, scaling and weighting a network's input, as fitted on each fold's training scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adtune.settings import Input
from adtune.training.data.statistics import Statistics


@dataclass(frozen=True)
class Normalisation:
    """The input is ``(scan - centre) * scale * emphasis``."""

    centre: Tensor  # (F, X, Y, Z), or (F, 1, 1, 1)
    scale: Tensor  # (F,)
    emphasis: Tensor | None = None  # (F, X, Y, Z)

    @property
    def parts(self) -> dict[str, Tensor]:
        return {name: part for name, part in vars(self).items() if part is not None}

    def of(self, folds: Sequence[int], device: torch.device | str) -> "Normalisation":
        return Normalisation(**{name: part[list(folds)].to(device) for name, part in self.parts.items()})


def fit_normalisation(statistics: Statistics, spec: Input) -> Normalisation:
    """Before any emphasis, each fold's input has a mean of 0 and a variance of 1 over its training scans."""
    if spec.normalisation == "image":
        centre, variance = statistics.mean, statistics.about_mean
    else:
        centre, variance = statistics.level[:, None, None, None], statistics.about_level
    parts = [centre, np.maximum(variance, 1e-12) ** -0.5]
    if spec.emphasis:
        # Where the classes do not differ at all, every voxel gets the same weight.
        weights = (statistics.contrast + 1e-4) ** spec.emphasis
        parts.append(weights / np.sqrt(np.square(weights).mean((1, 2, 3), keepdims=True)))
    return Normalisation(*(torch.tensor(part, dtype=torch.float32) for part in parts))
