"""The number format and memory layout in which PyTorch's own convolutions are fastest."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

_LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


def mixed_precision(device: torch.device, *, enabled: bool) -> AbstractContextManager[object]:
    """bfloat16 where the hardware has it; emulation would be slower than float32."""
    if not enabled:
        return nullcontext()
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    # A cached cast would outlive the step that a CUDA graph captures.
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=False)


def channels_last(batch: Tensor) -> Tensor:
    """``to`` sets the strides even for one channel, which ``contiguous`` would leave ambiguous."""
    return batch.to(memory_format=_LAYOUTS.get(batch.dim(), torch.preserve_format))


class Conv3d(nn.Conv3d):
    """On a CPU in bfloat16, PyTorch's gives a wrong weight gradient for a padded volume of two planes."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.shape[2] == 2 and self.padding == (1, 1, 1):
            return super().forward(functional.pad(x, (0, 0, 0, 0, 0, 1)))[:, :, :2]
        return super().forward(x)
