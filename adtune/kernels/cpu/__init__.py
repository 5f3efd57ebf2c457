"""The operations of ``engine.Engine`` for CPUs, compiled with Numba.

A vector's lanes are neighbouring voxels along Z, so a few channels use the processor as well as many.

- ``operations`` joins the kernels to PyTorch.
- ``forward``, ``backward``, ``first_block``, ``elu`` and ``sampling`` are the kernels, with their parts
  in ``bands``, ``views``, ``winograd``, ``weights``, ``products``, ``patches`` and ``warping``.
- ``host``, ``vector``, ``pointers``, ``memory``, ``threads`` and ``compiling`` are what they are written in.
- ``numba_internals`` has all that they use of Numba beyond its documented API.
"""

from adtune.kernels.cpu.operations import convolve_pool, convolve_pool_only, draw, scale_elu

__all__ = ["convolve_pool", "convolve_pool_only", "draw", "scale_elu"]
