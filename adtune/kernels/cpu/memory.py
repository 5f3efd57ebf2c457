"""Arrays for the kernels. ``training.allocator`` keeps their pages in the process from step to step."""

from math import prod

import numpy as np
from numpy.typing import DTypeLike

_LINE_BYTES = 64
LINE = _LINE_BYTES // 4  # floats in a cache line


def empty(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """An uninitialised array that starts on a cache line, since a vector across two costs double."""
    block = np.empty(prod(shape) * np.dtype(dtype).itemsize + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, block, -block.__array_interface__["data"][0] % _LINE_BYTES)
