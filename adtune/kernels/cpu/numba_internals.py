"""Everything that the kernels take from Numba beyond its documented API, and from llvmlite.

Numba has no vector type, so the kernels generate LLVM code of their own. No other module imports these
names. tests/kernels/test_numba_internals.py checks each against the Numba that is installed.
"""

from functools import partial
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core.cgutils import alloca_once, for_range, get_or_insert_function, pack_array, unpack_tuple
from numba.core.codegen import get_host_cpu_features

# The builder that an intrinsic is given is llvmlite's, and these are Numba's own helpers for it.
__all__ = ["alloca_once", "for_range", "get_or_insert_function", "ir", "pack_array", "unpack_tuple"]

_numba: Any = numba  # Its stubs leave out the settings and options below.

# The processor that Numba compiles for: the host, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES is set.
CPU_NAME: str = _numba.config.CPU_NAME or binding.get_host_cpu_name()
CPU_FEATURES: str = _numba.config.CPU_FEATURES
if CPU_FEATURES is None:
    CPU_FEATURES = get_host_cpu_features()

# Kernels neither allocate nor raise, so they do without reference counts and checks for division by zero.
# A subroutine has no wrapper for Python to call, since Python could not pass it a vector or a pointer.
jit = partial(_numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
subroutine = partial(jit, no_cpython_wrapper=True)


def emit_call(context: Any, builder: Any, function: Any, kinds: Any, values: Any) -> None:
    """Generate a call of a compiled function that returns nothing, with no check for an exception."""
    function.dispatcher.compile(tuple(kinds))
    callee = function.dispatcher.overloads[tuple(kinds)]
    context.add_linking_libs([callee.library])
    context.call_internal_no_propagate(builder, callee.fndesc, callee.signature, values)


def data_and_strides(context: Any, builder: Any, kind: Any, array: Any) -> tuple[Any, Any]:
    """``array.ctypes`` gives an integer, from which LLVM cannot tell what a pointer may overlap."""
    fields = context.make_array(kind)(context, builder, array)
    return fields.data, fields.strides


def to_float32(context: Any, builder: Any, kind: Any, number: Any) -> Any:
    return context.cast(builder, number, kind, numba.float32)
