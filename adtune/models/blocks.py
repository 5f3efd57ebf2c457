"""The blocks that run on PyTorch's own layers, in 2D and 3D, for one fold.

A convolution has a bias only where no normalisation follows it directly.
"""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional

from adtune.models.activation import ELU
from adtune.models.layout import BlockLayout, norm_groups
from adtune.models.precision import Conv3d
from adtune.settings import Architecture

_CONVOLUTION = {2: nn.Conv2d, 3: Conv3d}
_POOL = {2: nn.MaxPool2d, 3: nn.MaxPool3d}
_BATCH_NORM = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


def plain_block(architecture: Architecture, layout: BlockLayout) -> nn.Sequential:
    """ELU is increasing, so it gives the same result after a max pool, on fewer values."""
    axes, channels, block = len(layout.shape), layout.channels, architecture.block
    convolution = _CONVOLUTION[axes](layout.channels_in, channels, 3, padding=1, bias=block == "stride1")
    norm = _norm(architecture.block_norm, axes, channels)
    halve = _POOL[axes](2, ceil_mode=axes == 2)
    if block == "standard":
        return nn.Sequential(convolution, norm, halve, ELU())
    if block == "stride1":
        return nn.Sequential(convolution, _POOL[axes](2, stride=1), ELU(), norm)
    if block == "residual":
        second = _CONVOLUTION[axes](channels, channels, 3, padding=1, bias=False)
        branch = nn.Sequential(
            convolution, norm, ELU(), second, _norm(architecture.block_norm, axes, channels)
        )
        return nn.Sequential(_Residual(branch, layout), halve, ELU())
    blur = _LearnedBlur(axes, channels) if block == "blur_learned" else _BinomialBlur(axes, channels)
    return nn.Sequential(convolution, norm, ELU(), _DensePool(axes), blur)


def _norm(name: str, axes: int, channels: int) -> nn.Module:
    if name == "batch":
        return _BATCH_NORM[axes](channels)
    return nn.GroupNorm(norm_groups(name, channels), channels)


class _Residual(nn.Module):
    def __init__(self, branch: nn.Module, layout: BlockLayout) -> None:
        super().__init__()
        self.branch = branch
        self.shortcut: nn.Module = nn.Identity()
        if layout.channels_in != layout.channels:
            self.shortcut = _CONVOLUTION[len(layout.shape)](layout.channels_in, layout.channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


class _DensePool(nn.Module):
    """A max pool of size 2 and stride 1 that keeps the shape."""

    def __init__(self, axes: int) -> None:
        super().__init__()
        self.pool = _POOL[axes](2, stride=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.pool(functional.pad(x, (0, 1) * (x.dim() - 2), value=-torch.inf))


class _LearnedBlur(nn.Module):
    """The paper's convolution of kernel 2 and stride 2. Odd sizes are padded with zeros."""

    def __init__(self, axes: int, channels: int) -> None:
        super().__init__()
        self.convolution = _CONVOLUTION[axes](channels, channels, 2, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        padding = [amount for size in reversed(x.shape[2:]) for amount in (0, size % 2)]
        return self.convolution(functional.pad(x, padding) if any(padding) else x)


class _BinomialBlur(nn.Module):
    """A fixed [1, 2, 1] / 4 filter along each axis, at stride 2, with replicated edges."""

    kernel: Tensor

    def __init__(self, axes: int, channels: int) -> None:
        super().__init__()
        taps = torch.tensor([0.25, 0.5, 0.25])
        kernel = functools.reduce(lambda product, _: product[..., None] * taps, range(axes - 1), taps)
        self.register_buffer("kernel", kernel.expand(channels, 1, *kernel.shape).contiguous())
        self.convolve = functional.conv2d if axes == 2 else functional.conv3d

    def forward(self, x: Tensor) -> Tensor:
        padded = functional.pad(x, (1, 1) * (x.dim() - 2), mode="replicate")
        return self.convolve(padded, self.kernel, stride=2, groups=x.shape[1])
