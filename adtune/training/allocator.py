"""Keeping freed memory in the process while it trains.

glibc hands each large block back to the system at once, so every step would fault its activations
in again, which can double its time.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
_DEFAULTS = {_TRIM_THRESHOLD: 128 * 1024, _MMAP_MAX: 65536}
_HOLDING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}


def hold_freed_memory(hold: bool) -> None:
    if platform.system() != "Linux" or platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for option, value in (_HOLDING if hold else _DEFAULTS).items():
        libc.mallopt(option, value)
    if not hold:
        libc.malloc_trim(0)
