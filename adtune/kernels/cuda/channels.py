"""Values that hold for a whole channel of a scan."""

import triton
import triton.language as tl
from torch import Tensor


def compact(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, int]:
    """Two (F, B, C) tensors as contiguous rows of C, and how many scans in turn share a row.

    Batch norm's values are one row a fold, expanded; copying them out would cost two more launches.
    """
    if first.stride(1) == second.stride(1) == 0:
        return first[:, 0].contiguous(), second[:, 0].contiguous(), first.shape[1]
    return first.contiguous(), second.contiguous(), 1


def add_tiles(partial: Tensor) -> Tensor:
    """The sum over the last axis, which takes no launch when a channel is a single tile."""
    return partial[..., 0] if partial.shape[-1] == 1 else partial.sum(-1)


@triton.jit
def row_of(plane: tl.tensor, sharing: tl.int32, channels: tl.int32) -> tl.tensor:
    """Where ``compact`` has put a plane's value."""
    plane = plane.to(tl.int32)
    return plane // channels // sharing * channels + plane % channels
