"""The operations of ``engine.Engine`` in Triton, for NVIDIA GPUs from Ampere on.

Products are of float16 going forward (TF32's eleven bits) and of bfloat16 going backward, where
range matters more. Sums are float32 or wider, and in a fixed order, so results repeat exactly.
"""

from types import ModuleType

from torch import Tensor

from adtune.kernels.cuda import convolution, wide
from adtune.kernels.cuda.activation import scale_elu
from adtune.kernels.cuda.batches import draw
from adtune.kernels.engine import Pooled

__all__ = ["convolve_pool", "convolve_pool_only", "draw", "scale_elu"]

_WIDE = 32  # input channels, above which cuDNN is the faster


def convolve_pool(x: Tensor, weight: Tensor) -> Pooled:
    return _faster(weight).convolve_pool(x, weight)


def convolve_pool_only(x: Tensor, weight: Tensor) -> Tensor:
    return _faster(weight).convolve_pool_only(x, weight)


def _faster(weight: Tensor) -> ModuleType:
    return wide if weight.shape[2] > _WIDE else convolution
