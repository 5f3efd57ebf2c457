"""Loads and stores in which neighbouring threads follow a block's last axis.

Triton picks the axis itself unless it can prove that one is contiguous, and its pick differs
between versions. A flat block leaves it no choice.
"""

import triton
import triton.language as tl


@triton.jit
def load_rows(start: tl.tensor, offsets: tl.tensor, mask: tl.tensor) -> tl.tensor:
    offsets, mask = tl.broadcast(offsets, mask)
    return tl.load(start + tl.ravel(offsets), tl.ravel(mask), 0.0).reshape(offsets.shape)


@triton.jit
def store_rows(start: tl.tensor, offsets: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    offsets, mask = tl.broadcast(offsets, mask)
    tl.store(start + tl.ravel(offsets), tl.ravel(values), tl.ravel(mask))
