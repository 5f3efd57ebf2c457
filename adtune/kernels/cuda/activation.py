"""``elu(x * scale + shift)`` and its gradients, each in one pass."""

import math
from typing import Any

import torch
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from adtune.kernels.cuda.cells import plane_tile
from adtune.kernels.cuda.channels import add_tiles, compact, row_of
from adtune.kernels.cuda.launch import Floats, kernel


def scale_elu(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return _ScaleElu.apply(x, scale, shift)


class _ScaleElu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        x = x.contiguous()
        scale, shift, ctx.sharing = compact(scale, shift)
        ctx.save_for_backward(x, scale, shift)
        y, voxels = torch.empty_like(x), math.prod(x.shape[3:])
        grid = (math.prod(x.shape[:3]) * _activate.tiles(voxels),)
        _activate(grid, x, y, scale, shift, ctx.sharing, x.shape[2], voxels)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, scale, shift = ctx.saved_tensors
        dx, voxels = torch.empty_like(x), math.prod(x.shape[3:])
        partial = x.new_empty((2, *x.shape[:3], _activation_gradient.tiles(voxels)))
        _activation_gradient(
            (partial[0].numel(),),
            x,
            dy.contiguous(),
            dx,
            partial,
            scale,
            shift,
            ctx.sharing,
            x.shape[2],
            voxels,
        )
        d_scale, d_shift = add_tiles(partial)
        return dx, d_scale, d_shift


@kernel(tile=1024, warps=4)
def _activate(
    x: Floats, y: Floats, scales: Floats, shifts: Floats,
    sharing: tl.int32, channels: tl.int32, voxels: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    plane, voxel = plane_tile(voxels, TILE)
    row = row_of(plane, sharing, channels)
    z = tl.load(x + plane * voxels + voxel, voxel < voxels, 0.0) * tl.load(scales + row) + tl.load(
        shifts + row
    )
    tl.store(y + plane * voxels + voxel, tl.where(z > 0, z, tl.exp(z) - 1), voxel < voxels)


@kernel(tile=1024, warps=4)
def _activation_gradient(
    x: Floats, dy: Floats, dx: Floats, partial: Floats, scales: Floats, shifts: Floats,
    sharing: tl.int32, channels: tl.int32, voxels: tl.int32, TILE: tl.constexpr,
) -> None:  # fmt: skip
    plane, voxel = plane_tile(voxels, TILE)
    offsets, exists = plane * voxels + voxel, voxel < voxels
    row = row_of(plane, sharing, channels)
    values, scale = tl.load(x + offsets, exists, 0.0), tl.load(scales + row)
    z = values * scale + tl.load(shifts + row)
    dz = tl.load(dy + offsets, exists, 0.0) * tl.exp(tl.minimum(z, 0.0))
    tl.store(dx + offsets, dz * scale, exists)
    tl.store(partial + tl.program_id(0), tl.sum(dz * values))
    tl.store(partial + tl.num_programs(0) + tl.program_id(0), tl.sum(dz))
