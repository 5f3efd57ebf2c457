"""Centring and scaling a network's input, fitted on each fold's training scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Normalisation(NamedTuple):
    centre: Tensor  # (F, X, Y, Z), or (F, 1, 1, 1)
    scale: Tensor  # (F,)


@dataclass(frozen=True)
class Moments:
    """Float64 totals over the scans that each fold holds out."""

    counts: np.ndarray  # (folds,)
    sums: np.ndarray  # (folds, X, Y, Z)
    squares: np.ndarray  # (folds,)

    @classmethod
    def of(cls, scans: Tensor, folds: np.ndarray) -> "Moments":
        counts = np.bincount(folds)
        sums = scans.new_zeros(len(counts), *scans.shape[1:], dtype=torch.float64)
        squares = torch.zeros_like(sums)
        for scan, fold in zip(scans, folds.tolist(), strict=True):
            precise = scan.double()
            sums[fold] += precise
            squares[fold].addcmul_(precise, precise)
        # NumPy's sums, unlike torch's, do not depend on the number of threads.
        return cls(counts, sums.cpu().numpy(), squares.flatten(1).cpu().numpy().sum(1))

    def fit(self, kind: str, folds: Sequence[int]) -> Normalisation:
        """Each fold's input then has a mean of 0 and a variance of 1 over its training scans."""
        sums = self.sums.mean((1, 2, 3), keepdims=True) if kind == "scalar" else self.sums
        centres, scales = [], []
        for fold in folds:
            others = np.arange(len(self.counts)) != fold
            count = self.counts[others].sum()
            centre = sum(sums[other] for other in np.flatnonzero(others)) / count
            mean_square = self.squares[others].sum() / (count * self.sums[0].size)
            variance = mean_square - np.square(centre).mean()
            centres.append(centre)
            scales.append(max(variance, 1e-12) ** -0.5)
        return Normalisation(torch.from_numpy(np.stack(centres)).float(), torch.tensor(scales).float())
