"""The convolution through cuDNN, in bfloat16 and channels last, for blocks wide enough to fill its tiles."""

import torch
from torch import Tensor
from torch.nn import functional

from adtune.kernels.engine import Pooled
from adtune.kernels.streams import each_fold

_VOXELS = (2, 3, 4)


def convolve_pool(x: Tensor, weight: Tensor) -> Pooled:
    weights = weight.unbind()

    def reduced(fold: int, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        y = _convolve(batch, weights[fold])
        norm = torch.linalg.vector_norm(y, dim=_VOXELS, dtype=torch.float32)
        return functional.max_pool3d(y, 2), y.sum(_VOXELS, dtype=torch.float32), norm

    maxima, sums, norms = map(torch.stack, zip(*each_fold(reduced, x), strict=True))
    return Pooled(maxima.float(), sums.double(), norms.double().square())


def convolve_pool_only(x: Tensor, weight: Tensor) -> Tensor:
    maxima = each_fold(lambda fold, batch: functional.max_pool3d(_convolve(batch, weight[fold]), 2), x)
    return torch.stack(maxima).float()


def _convolve(batch: Tensor, weight: Tensor) -> Tensor:
    batch, weight = (
        each.to(torch.bfloat16, memory_format=torch.channels_last_3d) for each in (batch, weight)
    )
    return functional.conv3d(batch, weight, padding=1)
