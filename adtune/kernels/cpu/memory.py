"""Arrays for the kernels, in memory that is used again from step to step.

The system's allocator returns large blocks at once, and faulting their pages back in would take longer
than the arithmetic.
"""

import threading
import weakref
from math import prod

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64
_SMALLEST_RECYCLED = 64 * 1024  # bytes

_idle: list[np.ndarray] = []  # the latest first, since it is the likeliest to be in the processor's cache
_taking = threading.Lock()


def empty(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """An uninitialised array. Its memory is recycled once it and every view and tensor of it are gone."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST_RECYCLED:
        return np.empty(shape, dtype)
    block = _take(size)
    # Through a memoryview, so that views keep `lease` alive rather than the block beneath it.
    lease = np.frombuffer(block.data, dtype, prod(shape))
    weakref.finalize(lease, _idle.insert, 0, block)
    return lease.reshape(shape)


def release_memory() -> None:
    """Return the blocks that are not in use to the system."""
    with _taking:
        _idle.clear()


def _take(size: int) -> np.ndarray:
    """The smallest idle block that fits, or a new one in place of the largest, so that few are kept."""
    with _taking:
        blocks = _idle[:]
        del _idle[len(_idle) - len(blocks) :]
        blocks.sort(key=len)
        fitting = next((index for index, block in enumerate(blocks) if len(block) >= size), -1)
        block = blocks.pop(fitting) if blocks else None
        _idle.extend(blocks)
    if block is not None and len(block) >= size:
        return block
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % _CACHE_LINE :][:size]
