"""The operations of ``engine.Engine`` in plain PyTorch, for any device and floating-point type."""

import torch
from torch import Tensor
from torch.nn import functional

from adtune.kernels.engine import Pooled


def convolve_pool(x: Tensor, weight: Tensor) -> Pooled:
    y = _convolve(x, weight)
    rows = y.flatten(3).double()
    return Pooled(_pool(y), rows.sum(-1), rows.square().sum(-1))


def convolve_pool_only(x: Tensor, weight: Tensor) -> Tensor:
    return _pool(_convolve(x, weight))


def scale_elu(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return functional.elu(x * scale[..., None, None, None] + shift[..., None, None, None])


def draw(
    scans: Tensor, rows: Tensor, warp: Tensor | None, gain: Tensor, centre: Tensor, scale: Tensor
) -> Tensor:
    x = scans[rows]
    if warp is not None:
        x = warped(x.flatten(0, 1), warp.flatten(0, 1)).unflatten(0, rows.shape)
    x = (x * gain[..., None, None, None] - centre[:, None]) * scale[:, None, None, None, None]
    return x.unsqueeze(2)


def warped(images: Tensor, warp: Tensor) -> Tensor:
    """Resample slices or volumes (N, ...) of D axes by (N, D, D + 1) maps, as ``Engine.draw`` defines."""
    shape = images.shape[1:]
    # grid_sample measures from -1 to 1 across each axis, and lists the axes last to first.
    half = torch.stack([images.new_full((), size / 2) for size in shape])
    linear = (warp[..., :-1] * half / half[:, None]).flip(1, 2)
    offset = (warp[..., -1] / half).flip(1)
    theta = torch.cat([linear, offset[..., None]], dim=2)
    grid = functional.affine_grid(theta, [len(images), 1, *shape], align_corners=False)
    return functional.grid_sample(images[:, None], grid, padding_mode="border", align_corners=False)[:, 0]


def _convolve(x: Tensor, weight: Tensor) -> Tensor:
    return torch.stack([functional.conv3d(batch, w, padding=1) for batch, w in zip(x, weight, strict=True)])


def _pool(y: Tensor) -> Tensor:
    return functional.max_pool3d(y.flatten(0, 1), 2).unflatten(0, y.shape[:2])
