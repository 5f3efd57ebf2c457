"""A Numba type for one SIMD register of floats, and its arithmetic.

The usual operators work lane by lane, and a number that meets a vector is repeated in every lane.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from numba import types
from numba.extending import models, overload, register_model

from adtune.kernels.cpu.compiling import intrinsic
from adtune.kernels.cpu.host import AVX2, AVX512, WIDTH
from adtune.kernels.cpu.numba_internals import alloca_once, get_or_insert_function, ir, to_float32

Vector = Any  # In annotations of compiled functions.

FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, WIDTH), ir.VectorType(INT, WIDTH)


class VectorType(types.Type):
    def __init__(self, lanes: int, element: str = "float") -> None:
        self.llvm = ir.VectorType(FLOAT if element == "float" else ir.IntType(1), lanes)
        super().__init__(f"{element}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


VECTOR, HALF, MASK = VectorType(WIDTH), VectorType(WIDTH // 2), VectorType(WIDTH, "bool")


def shuffled(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    """Generate a choice of lanes from ``a`` followed by ``b``."""
    order = list(lanes)
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(order))(order))


def repeated(builder: Any, value: Any, lanes: int = WIDTH) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT(0))
    return shuffled(builder, single, single, [0] * lanes)


def lanes_below(builder: Any, count: Any, lanes: int = WIDTH) -> Any:
    numbers = ir.VectorType(INT, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, repeated(builder, builder.trunc(count, INT), lanes))


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def _lanewise(result: Any, emit: Callable[..., Any]) -> Any:
    """A compiled function of vectors or numbers, from ``emit(builder, *vectors)``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, VectorType)
            else repeated(builder, to_float32(context, builder, kind, value))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    by_operands = {
        1: lambda _, a: (result(a), generate),
        2: lambda _, a, b: (result(a, b), generate),
        3: lambda _, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(by_operands[emit.__code__.co_argcount - 1])


def _define_operator(symbol: Any, result: VectorType, emit: Callable[..., Any]) -> None:
    function = _lanewise(result, emit)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return function(a, b)

        return apply if VECTOR in (a, b) else None


_define_operator(operator.add, VECTOR, lambda builder, a, b: builder.fadd(a, b))
_define_operator(operator.iadd, VECTOR, lambda builder, a, b: builder.fadd(a, b))
_define_operator(operator.sub, VECTOR, lambda builder, a, b: builder.fsub(a, b))
_define_operator(operator.mul, VECTOR, lambda builder, a, b: builder.fmul(a, b))
_define_operator(operator.eq, MASK, lambda builder, a, b: builder.fcmp_ordered("==", a, b))
_define_operator(operator.lt, MASK, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define_operator(operator.le, MASK, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))

splat = _lanewise(VECTOR, lambda _, a: a)
where = _lanewise(VECTOR, lambda builder, mask, a, b: builder.select(mask, a, b))
fma = _lanewise(VECTOR, lambda builder, a, b, c: call_llvm(builder, f"fmuladd.v{WIDTH}f32", FLOATS, a, b, c))
floor = _lanewise(VECTOR, lambda builder, a: call_llvm(builder, f"floor.v{WIDTH}f32", FLOATS, a))

# These keep a NaN in their first operand.
at_least = _lanewise(VECTOR, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
at_most = _lanewise(VECTOR, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))

# Every second lane of two vectors laid end to end, and the halves of one.
evens = _lanewise(VECTOR, lambda builder, a, b: shuffled(builder, a, b, range(0, 2 * WIDTH, 2)))
odds = _lanewise(VECTOR, lambda builder, a, b: shuffled(builder, a, b, range(1, 2 * WIDTH, 2)))
lower_half = _lanewise(HALF, lambda builder, a: shuffled(builder, a, a, range(WIDTH // 2)))
upper_half = _lanewise(HALF, lambda builder, a: shuffled(builder, a, a, range(WIDTH // 2, WIDTH)))

# The inverse of evens and odds.
_ALTERNATING = [lane // 2 + lane % 2 * WIDTH for lane in range(2 * WIDTH)]
zip_lower = _lanewise(VECTOR, lambda builder, a, b: shuffled(builder, a, b, _ALTERNATING[:WIDTH]))
zip_upper = _lanewise(VECTOR, lambda builder, a, b: shuffled(builder, a, b, _ALTERNATING[WIDTH:]))

first_lane = _lanewise(types.float32, lambda builder, a: builder.extract_element(a, INT(0)))
counting_from = _lanewise(VECTOR, lambda builder, a: builder.fadd(a, FLOATS(list(map(float, range(WIDTH))))))


def _total(builder: Any, a: Any) -> Any:
    while (lanes := a.type.count) > 1:
        halves = range(lanes // 2), range(lanes // 2, lanes)
        a = builder.fadd(*(shuffled(builder, a, a, half) for half in halves))
    return builder.fpext(builder.extract_element(a, INT(0)), ir.DoubleType())


def _power_of_two(builder: Any, exponent: Any) -> Any:
    biased = builder.add(builder.fptosi(exponent, INTS), INTS([127] * WIDTH))
    return builder.bitcast(builder.shl(biased, INTS([23] * WIDTH)), FLOATS)


def _permute(builder: Any, a: Any, lanes: Any) -> Any:
    sources = builder.fptosi(lanes, INTS)
    if AVX512:
        return call_llvm(builder, "x86.avx512.permvar.sf.512", FLOATS, a, sources)
    if AVX2:
        return call_llvm(builder, "x86.avx2.permps", FLOATS, a, sources)
    sources = builder.and_(sources, INTS([WIDTH - 1] * WIDTH))
    result = FLOATS(None)
    for lane in map(INT, range(WIDTH)):
        value = builder.extract_element(a, builder.extract_element(sources, lane))
        result = builder.insert_element(result, value, lane)
    return result


total = _lanewise(types.float64, _total)
power_of_two = _lanewise(VECTOR, _power_of_two)  # for whole exponents from -126 to 127
permute = _lanewise(VECTOR, _permute)  # a[lanes % WIDTH]


@intrinsic
def first(_: Any, count: Any) -> Any:
    """The mask of the lanes below ``count``."""
    return MASK(types.int64), lambda context, builder, signature, values: lanes_below(builder, *values)


@intrinsic(prefer_literal=True)
def registers(_: Any, count: Any) -> Any:
    """Room for a constant number of vectors, which stay in registers where each index is a constant."""
    signature = types.CPointer(VECTOR)(count)
    return signature, lambda _, builder, *__: alloca_once(builder, FLOATS, size=count.literal_value)
