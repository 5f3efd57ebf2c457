"""The standard 3D block (convolution, normalisation, ELU, max pool), computed pool first.

Normalisation is affine in each channel and ELU is increasing, so the pool can come before both,
and they then see an eighth of the voxels. A negative scale would turn the maximum into a minimum;
negating that channel's weights and scale undoes it. The statistics are those of the unpooled output.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from adtune.kernels.engine import Engine, Pooled
from adtune.models.initialisation import fold_weights
from adtune.models.layout import BlockLayout, norm_groups

EPSILON = 1e-5
MOMENTUM = 0.1


class FusedBlock(nn.Module):
    """One block for several folds: (F, B, C_in, X, Y, Z) to (F, B, C, X // 2, Y // 2, Z // 2)."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self, layout: BlockLayout, norm: str, engine: Engine, generators: Sequence[torch.Generator]
    ) -> None:
        super().__init__()
        self.engine = engine
        self.groups = None if norm == "batch" else norm_groups(norm, layout.channels)
        size = len(generators), layout.channels
        self.weight = fold_weights((layout.channels, layout.channels_in, 3, 3, 3), generators)
        self.gamma = nn.Parameter(torch.ones(size))
        self.beta = nn.Parameter(torch.zeros(size))
        if self.groups is None:
            self.register_buffer("running_mean", torch.zeros(size))
            self.register_buffer("running_var", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        sign = torch.ones_like(self.gamma).copysign(self.gamma.detach())
        weight = self.weight * sign[..., None, None, None, None]
        sign, voxels = sign[:, None], math.prod(x.shape[3:])

        # From here, values per channel are (F, B or 1, C), and the mean is that of the negated output.
        if self.groups is None and not self.training:
            maxima = self._maxima(x, weight)
            mean, variance = self.running_mean[:, None] * sign, self.running_var[:, None]
        else:
            pooled = self.engine.convolve_pool(x, weight)
            maxima = pooled.maxima
            if self.groups is None:
                mean, variance = self._batch_statistics(pooled, sign, voxels)
            else:
                mean, variance = _group_statistics(pooled, sign, voxels, self.groups)

        scale = self.gamma[:, None] * sign * torch.rsqrt(variance + EPSILON)
        shift = torch.addcmul(self.beta[:, None], mean, scale, value=-1)
        size = maxima.shape[:3]
        return self.engine.scale_elu(maxima, scale.expand(size), shift.expand(size))

    def _maxima(self, x: Tensor, weight: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return self.engine.convolve_pool(x, weight).maxima
        return self.engine.convolve_pool_only(x, weight)

    def _batch_statistics(self, pooled: Pooled, sign: Tensor, voxels: int) -> tuple[Tensor, Tensor]:
        count = voxels * pooled.sums.shape[1]
        mean, variance = _moments(
            pooled.sums.sum(1, keepdim=True), pooled.squares.sum(1, keepdim=True), count, sign.dtype
        )
        with torch.no_grad():
            self.running_mean.lerp_((mean * sign)[:, 0], MOMENTUM)
            self.running_var.lerp_(variance[:, 0] * (count / (count - 1)), MOMENTUM)
        return mean, variance


def _group_statistics(pooled: Pooled, sign: Tensor, voxels: int, groups: int) -> tuple[Tensor, Tensor]:
    size = sign.shape[-1] // groups

    def group_total(values: Tensor) -> Tensor:
        grouped = values.unflatten(2, (groups, size))
        return grouped.sum(-1, keepdim=True).expand_as(grouped).flatten(2)

    mean, variance = _moments(
        group_total(pooled.sums * sign), group_total(pooled.squares), voxels * size, sign.dtype
    )
    return mean * sign, variance


def _moments(sums: Tensor, squares: Tensor, count: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The subtraction is in float64, since it cancels badly for a bright, flat image."""
    mean = sums / count
    variance = torch.addcmul(squares / count, mean, mean, value=-1)
    return mean.to(dtype), variance.to(dtype).relu()
