"""The operations that an engine provides, and the choice of engine for a device.

Shapes use F folds, B scans in a batch, C channels and X, Y, Z voxels. Values are float32 unless stated.
A result may be a strided view, so that an engine can pass its own memory layout from one of its
operations to the next; arguments of any layout are accepted.
"""

from importlib import import_module
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor


class Pooled(NamedTuple):
    """A convolution's output, reduced to what normalisation and pooling need of it."""

    maxima: Tensor  # (F, B, C, X // 2, Y // 2, Z // 2)
    sums: Tensor  # (F, B, C) float64, over all X * Y * Z outputs, the unpooled odd edges included
    squares: Tensor  # (F, B, C) float64, likewise


class Engine(Protocol):
    def convolve_pool(self, x: Tensor, weight: Tensor) -> Pooled:
        """A zero-padded convolution followed by a 2x2x2 max pool, differentiable in both arguments.

        ``x`` is (F, B, C_in, X, Y, Z) and ``weight`` is (F, C, C_in, 3, 3, 3).
        """

    def convolve_pool_only(self, x: Tensor, weight: Tensor) -> Tensor:
        """The maxima of ``convolve_pool`` alone, for scoring. Not differentiable."""

    def scale_elu(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """``elu(x * scale + shift)``, differentiable. ``scale`` and ``shift`` are (F, B, C)."""

    def draw(
        self, scans: Tensor, rows: Tensor, warp: Tensor | None, gain: Tensor, centre: Tensor, scale: Tensor
    ) -> Tensor:
        """A batch (F, B, 1, X, Y, Z): ``(warped(scans[rows]) * gain - centre) * scale``.

        ``scans`` is (N, X, Y, Z), ``rows`` (F, B) int64, ``gain`` (F, B) and ``scale`` (F,).
        ``centre`` is (F, X, Y, Z), or (F, 1, 1, 1) for one value a fold. ``warp`` (F, B, 3, 4) maps
        an output voxel's offset from the volume's middle to the offset that it is read from, in voxels.
        Reading is trilinear, and edges are replicated.
        """


def choose_engine(name: str, device: torch.device) -> Engine:
    """``fused`` is the device's own kernels; ``torch`` is the plain PyTorch reference."""
    fused = name == "fused" and device.type in ("cpu", "cuda")
    return cast(Engine, import_module(f"adtune.kernels.{device.type if fused else 'reference'}"))
