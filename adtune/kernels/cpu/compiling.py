"""Decorators that compile Python functions, and keep the result on disk."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import extending, types

from adtune.kernels.cpu.numba_internals import (
    CPU_FEATURES,
    CPU_NAME,
    emit_call,
    ir,
    jit,
    subroutine,
    unpack_tuple,
)

# A routine is called by compiled code, an inline one is copied into it, and an intrinsic generates it.
routine = subroutine()
inline = subroutine(forceinline=True)
intrinsic: Any = extending.intrinsic

ADDRESS = ir.IntType(8).as_pointer()  # C's void *


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A function that Python calls. It is compiled at its first call."""
    # Numba names cache files after the function, and notices changes to that function's own file only.
    function.__qualname__ += f"_{_build_digest()}"
    try:
        return jit(nogil=True, cache=True)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return jit(nogil=True)(function)


@cache
def _build_digest() -> str:
    """Each processor gets its own files, so machines that share a folder never rewrite each other's index."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([CPU_NAME.encode(), CPU_FEATURES.encode(), *sources])).hexdigest()[:12]


@intrinsic(prefer_literal=True)
def with_constant(_: Any, function: Any, value: Any, largest: Any, *arguments: Any) -> Any:
    """Call ``function(value, *arguments)`` in a copy made for that value, from 1 to ``largest``.

    In each copy, loops over ``range(value)`` unroll, and what they index can stay in registers.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        rest = unpack_tuple(builder, values[3])
        for case in range(1, largest.literal_value + 1):
            constant = values[1].type(case)
            with builder.if_then(builder.icmp_signed("==", values[1], constant)):
                emit_call(context, builder, function, (types.literal(case), *arguments), [constant, *rest])

    return types.none(function, types.intp, largest, types.StarArgTuple(arguments)), generate
