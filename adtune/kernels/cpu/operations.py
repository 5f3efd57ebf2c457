"""The kernels as PyTorch operations. Shapes are checked here, because the kernels check no bounds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from adtune.kernels.cpu import backward, elu, first_block, forward, sampling
from adtune.kernels.engine import Pooled


def convolve_pool(x: Tensor, weight: Tensor) -> Pooled:
    return Pooled(*_ConvolvePool.apply(x, weight))


def convolve_pool_only(x: Tensor, weight: Tensor) -> Tensor:
    return torch.from_numpy(_convolve(x, weight, training=False, keep_outputs=False).maxima)


def scale_elu(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return _ScaleElu.apply(x, scale, shift)


def draw(
    scans: Tensor, rows: Tensor, warp: Tensor | None, gain: Tensor, centre: Tensor, scale: Tensor
) -> Tensor:
    folds, indices = len(rows), _array(rows)
    if not 0 <= indices.min() <= indices.max() < len(scans):
        raise IndexError(f"Rows must be from 0 to {len(scans) - 1}, but are {rows.tolist()}.")
    maps = np.empty((0, 0, 3, 4), np.float32) if warp is None else _floats(warp, *rows.shape, 3, 4)
    centre_shape = (1, 1, 1) if centre.numel() == folds else scans.shape[1:]
    if warp is not None and min(scans.shape[1:]) < 2:
        raise ValueError(f"A warp needs at least 2 voxels on each axis, but got {tuple(scans.shape[1:])}.")
    if not scans.is_contiguous():  # Copy the scans that are drawn, and not the whole cohort.
        scans, indices = scans[rows.flatten()], np.arange(rows.numel()).reshape(rows.shape)
    arguments = sampling.Draw(
        _floats(scans, *scans.shape),
        indices,
        maps,
        _floats(gain, *rows.shape),
        _floats(centre, folds, *centre_shape),
        _floats(scale, folds),
    )
    return torch.from_numpy(sampling.draw_batch(arguments)[:, :, None])


class _ConvolvePool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.from_scans = x.shape[2] == 1 and not ctx.needs_input_grad[0]
        keep_outputs = any(ctx.needs_input_grad) and not ctx.from_scans
        result = _convolve(x, weight, training=True, keep_outputs=keep_outputs)
        ctx.save_for_backward(x, weight, torch.from_numpy(result.outputs), torch.from_numpy(result.positions))
        sums, squares = result.moments.sum(axis=-1)
        return torch.from_numpy(result.maxima), torch.from_numpy(sums), torch.from_numpy(squares)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *d_pooled: Tensor) -> tuple[Tensor | None, Tensor]:
        x, weight, *kept = map(_array, ctx.saved_tensors)
        upstream = backward.Upstream(*kept, *map(_array, d_pooled))
        if ctx.from_scans:
            return None, torch.from_numpy(first_block.weight_gradient(x, weight, upstream))
        d_x, d_weight = backward.gradients(x, weight, upstream)
        return torch.from_numpy(d_x), torch.from_numpy(d_weight)


class _ScaleElu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        ctx.save_for_backward(x, scale, shift)
        return torch.from_numpy(elu.activate(elu.Affine(*_by_channel(x, scale, shift))).reshape(x.shape))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_result: Tensor) -> tuple[Tensor, ...]:
        arguments = ctx.saved_tensors
        gradients = elu.gradients(elu.Affine(*_by_channel(*arguments)), *_by_channel(d_result))
        pairs = zip(gradients, arguments, strict=True)
        return tuple(torch.from_numpy(gradient.reshape(argument.shape)) for gradient, argument in pairs)


def _convolve(x: Tensor, weight: Tensor, *, training: bool, keep_outputs: bool) -> forward.Convolved:
    weights = _floats(weight, len(x), weight.shape[1], x.shape[2], 3, 3, 3)
    return forward.convolve(_floats(x, *x.shape), weights, training=training, keep_outputs=keep_outputs)


def _by_channel(*tensors: Tensor) -> list[np.ndarray]:
    """Each (F, B, C, ...) tensor as (F B C, voxels)."""
    channels = tensors[0].shape[:3]
    return [_floats(each, *channels, *each.shape[3:]).reshape(channels.numel(), -1) for each in tensors]


def _floats(tensor: Tensor, *shape: int) -> np.ndarray:
    if tensor.dtype != torch.float32 or tensor.shape != shape:
        raise ValueError(f"Expected float32 of shape {shape}, but got {tensor.dtype} {tuple(tensor.shape)}.")
    return _array(tensor)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()
