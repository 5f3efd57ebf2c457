"""Winograd's F(4, 3) along X, which halves the multiplications of a convolution.

Four output planes come from six input planes ``d`` and three planes of weights ``w`` as
``A' ((G w) * (B' d))``, where ``*`` is a 3x3 correlation within each of six planes, called points here.
The matrices are those of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
"""

import numpy as np

from adtune.kernels.cpu.compiling import inline
from adtune.kernels.cpu.pointers import Pointer, load, store
from adtune.kernels.cpu.vector import Vector, fma

PLANES, POINTS = 4, 6
Planes = tuple[Vector, Vector, Vector, Vector]

G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


@inline
def store_inputs(
    target: Pointer, stride: int, d0: Vector, d1: Vector, d2: Vector, d3: Vector, d4: Vector, d5: Vector
) -> None:
    """``B' d``. Differences come first, so that a flat region gives exact zeros, and ties stay ties."""
    store(target, fma(4, d0 - d2, d4 - d2))
    store(target + stride, fma(-4, d1 + d2, d3 + d4))
    store(target + 2 * stride, fma(4, d1 - d2, d4 - d3))
    store(target + 3 * stride, fma(2, d3 - d1, d4 - d2))
    store(target + 4 * stride, fma(-2, d3 - d1, d4 - d2))
    store(target + 5 * stride, fma(-4, d3 - d1, d5 - d3))


@inline
def load_outputs(source: Pointer, stride: int) -> Planes:
    """``A' m``: the four output planes."""
    m1, m2 = load(source + stride), load(source + 2 * stride)
    m3, m4 = load(source + 3 * stride), load(source + 4 * stride)
    return (
        (m1 + m2) + (m3 + m4) + load(source),
        fma(2, m3 - m4, m1 - m2),
        fma(4, m3 + m4, m1 + m2),
        fma(8, m3 - m4, m1 - m2) + load(source + 5 * stride),
    )


@inline
def store_cotangents(target: Pointer, stride: int, g0: Vector, g1: Vector, g2: Vector, g3: Vector) -> None:
    """``A g``: the transpose of ``load_outputs``."""
    even, odd = fma(4, g2, g0), fma(4, g3, g1)
    store(target, g0)
    store(target + stride, (g0 + g2) + (g1 + g3))
    store(target + 2 * stride, (g0 + g2) - (g1 + g3))
    store(target + 3 * stride, fma(2, odd, even))
    store(target + 4 * stride, fma(-2, odd, even))
    store(target + 5 * stride, g3)
