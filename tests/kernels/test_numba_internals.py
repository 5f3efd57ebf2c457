"""What the CPU kernels rely on in Numba and llvmlite beyond the documented API.

When one of these fails under a new Numba, mend adtune/kernels/cpu/numba_internals.py before raising the cap
in pyproject.toml.
"""

import os
import subprocess
import sys

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from adtune.kernels.cpu import numba_internals as internals
from adtune.kernels.cpu.numba_internals import ir

CHANGED = f"Numba {numba.__version__} differs from what adtune/kernels/cpu/numba_internals.py expects"


def test_the_processor_is_the_one_that_numba_compiles_for():
    _, name, features = numba.njit(lambda: 0).targetctx.codegen().magic_tuple()
    assert (name, features) == (internals.CPU_NAME, internals.CPU_FEATURES), CHANGED


def test_the_environment_can_name_another_processor():
    code = "from adtune.kernels.cpu.host import WIDTH; print(WIDTH)"
    environment = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+sse2,+avx2"}
    width = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert width.strip() == "8", CHANGED


def test_compiled_code_keeps_no_reference_counts():
    def second(array):
        return array[1:][0]

    plain, bare = numba.njit(second), internals.jit(second)
    assert plain(np.ones(2)) == bare(np.ones(2)) == 1
    counted = ["NRT_decref" in each.inspect_llvm(each.signatures[0]) for each in (plain, bare)]
    assert counted == [True, False], CHANGED


def test_a_subroutine_has_no_wrappers():
    def twice(number):
        return 2 * number

    for decorator, wrapped in ((numba.njit, True), (internals.subroutine, False)):
        compiled = decorator(twice)
        compiled.compile((types.int64,))
        code = compiled.inspect_llvm((types.int64,))
        assert ("7cpython" in code, "cfunc." in code) == (wrapped, wrapped), CHANGED


def test_generated_code_can_call_a_subroutine_in_a_loop():
    @internals.subroutine
    def square(index, array):
        array[index] = index * index

    @intrinsic
    def repeat(_, count, function, array):
        def generate(context, builder, signature, values):
            with internals.for_range(builder, values[0]) as loop:
                with builder.if_then(builder.icmp_signed("==", loop.index, loop.index.type(3))):
                    loop.do_break()
                internals.emit_call(context, builder, function, (count, array), [loop.index, values[2]])

        return types.none(count, function, array), generate

    squares = np.zeros(5)
    internals.jit(lambda array: repeat(len(array), square, array))(squares)
    assert squares.tolist() == [0, 1, 4, 0, 0], CHANGED


def test_an_array_gives_its_address_and_its_strides_in_bytes():
    @intrinsic
    def describe(_, array):
        def generate(context, builder, signature, values):
            data, strides = internals.data_and_strides(context, builder, array, values[0])
            address = builder.ptrtoint(data, ir.IntType(64))
            return internals.pack_array(builder, [address, *internals.unpack_tuple(builder, strides)])

        return types.UniTuple(types.int64, 3)(array), generate

    array = np.zeros((2, 3), np.float32)
    assert internals.jit(lambda each: describe(each))(array) == (array.ctypes.data, 12, 4), CHANGED


def test_a_number_passes_through_the_stack_and_an_llvm_function_as_float32():
    @intrinsic
    def root(_, number):
        def generate(context, builder, signature, values):
            slot = internals.alloca_once(builder, ir.FloatType(), size=2)
            builder.store(internals.to_float32(context, builder, number, values[0]), slot)
            kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()])
            sqrt = internals.get_or_insert_function(builder.module, kind, "llvm.sqrt.f32")
            return builder.call(sqrt, [builder.load(slot)])

        return types.float32(number), generate

    compiled = internals.jit(lambda number: root(number))
    assert (compiled(9), compiled(2.0)) == (3, np.sqrt(np.float32(2))), CHANGED
