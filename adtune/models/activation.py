"""ELU for large feature maps. On a CPU, PyTorch's own spends most of a step in ``expm1``."""

from typing import Any

import torch
from torch import Tensor, nn


class ELU(nn.ELU):
    def forward(self, x: Tensor) -> Tensor:
        return _ByExponential.apply(x) if x.is_cpu else super().forward(x)


class _ByExponential(torch.autograd.Function):
    """``max(x, exp(min(x, 0)) - 1)``, whose float32 subtraction is off by less than 1e-7."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        y = x.clamp_max(0).float().exp_().sub_(1).to(x.dtype).clamp_min_(x)
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward(gradient, 1, 1, 1, True, *context.saved_tensors)
