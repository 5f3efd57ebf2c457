"""Keeping freed memory in the process while it trains.

glibc hands each large block back to the system at once, so every step would fault its activations
in again, which can double its time.
"""

import ctypes
import os
import platform
import re

_LARGEST = 2**31 - 1
# Each option's number for mallopt, glibc's default, and its value while memory is held
_OPTIONS = {"trim_threshold": (-1, 128 * 1024, _LARGEST), "mmap_max": (-4, 65536, 0)}


def hold_freed_memory(hold: bool) -> None:
    if platform.system() != "Linux" or platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for name, (option, default, holding) in _OPTIONS.items():
        libc.mallopt(option, holding if hold else _starting_value(name, default))
    if not hold:
        libc.malloc_trim(0)


def _starting_value(name: str, default: int) -> int:
    """glibc cannot be asked for an option, so it is read from the environment, as glibc read it."""
    tunables = dict(re.findall(r"glibc\.malloc\.(\w+)=(\w+)", os.environ.get("GLIBC_TUNABLES", "")))
    try:
        return min(int(tunables.get(name) or os.environ[f"MALLOC_{name.upper()}_"], 0), _LARGEST)
    except (KeyError, ValueError):
        return default
