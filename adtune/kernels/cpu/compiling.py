"""Decorators that compile Python functions, and keep the result on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core import cgutils, types

from adtune.kernels.cpu.host import FEATURES, NAME

# Kernels neither allocate nor raise, so they do without reference counts and checks for division by zero.
_njit: Any = numba.njit  # Its stubs leave out these options.
_jit = partial(_njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)

# A routine is called by compiled code, an inline one is copied into it, and an intrinsic generates it.
routine = _jit(no_cpython_wrapper=True)
inline = _jit(no_cpython_wrapper=True, forceinline=True)
intrinsic: Any = numba.extending.intrinsic


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A function that Python calls. It is compiled at its first call."""
    # Numba names cache files after the function, and notices changes to that function's own file only.
    function.__qualname__ += f"_{_build_digest()}"
    compiled = _jit(nogil=True)(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        compiled.enable_caching()
    return compiled


@cache
def _build_digest() -> str:
    """Each processor gets its own files, so machines that share a folder never rewrite each other's index."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([NAME.encode(), FEATURES.encode(), *sources])).hexdigest()[:12]


def emit_call(context: Any, builder: Any, function: Any, kinds: Any, values: Any) -> None:
    """Generate a call of a compiled function that returns nothing."""
    function.dispatcher.compile(tuple(kinds))
    callee = function.dispatcher.overloads[tuple(kinds)]
    context.add_linking_libs([callee.library])
    context.call_internal_no_propagate(builder, callee.fndesc, callee.signature, values)


@intrinsic(prefer_literal=True)
def with_constant(_: Any, function: Any, value: Any, largest: Any, *arguments: Any) -> Any:
    """Call ``function(value, *arguments)`` in a copy made for that value, from 1 to ``largest``.

    In each copy, loops over ``range(value)`` unroll, and what they index can stay in registers.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        rest = cgutils.unpack_tuple(builder, values[3])
        for case in range(1, largest.literal_value + 1):
            constant = values[1].type(case)
            with builder.if_then(builder.icmp_signed("==", values[1], constant)):
                emit_call(context, builder, function, (types.literal(case), *arguments), [constant, *rest])

    return types.none(function, types.intp, largest, types.StarArgTuple(arguments)), generate
