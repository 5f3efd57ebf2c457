"""The operations of ``engine.Engine`` for CPUs, compiled with Numba."""

from adtune.kernels.cpu.memory import release_memory
from adtune.kernels.cpu.operations import convolve_pool, convolve_pool_only, draw, scale_elu

__all__ = ["convolve_pool", "convolve_pool_only", "draw", "release_memory", "scale_elu"]
