"""Pointers into arrays, and the loads and stores of vectors through them.

Nothing here checks bounds. Arrays are contiguous, and vectors are held in them as float32 or uint8.
"""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import overload

from adtune.kernels.cpu.compiling import ADDRESS, inline, intrinsic
from adtune.kernels.cpu.host import AVX512, WIDTH
from adtune.kernels.cpu.numba_internals import alloca_once, data_and_strides, ir, pack_array, unpack_tuple
from adtune.kernels.cpu.vector import FLOAT, INT, INTS, VECTOR, call_llvm, lanes_below, repeated, shuffled

_PAGE = 1024  # floats

Pointer = Any  # In annotations of compiled functions.


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """A pointer to the start of ``array[index]``, for a tuple of leading indices."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, strides = data_and_strides(context, builder, array, values[0])
        address = builder.bitcast(data, ADDRESS)
        for axis, position in enumerate(unpack_tuple(builder, values[1])):
            offset = builder.mul(position, builder.extract_value(strides, axis))
            address = builder.gep(address, [offset])
        return builder.bitcast(address, data.type)

    return types.CPointer(array.dtype)(array, types.UniTuple(types.intp, len(index))), generate


@intrinsic
def _advance(_: Any, pointer: Any, offset: Any) -> Any:
    return pointer(pointer, types.intp), lambda _, builder, __, values: builder.gep(values[0], values[1:])


@overload(operator.add, jit_options={"forceinline": True})
def _(pointer: Any, offset: Any) -> Any:
    def add(pointer: Any, offset: Any) -> Any:
        return _advance(pointer, offset)

    return add if isinstance(pointer, types.CPointer) else None


@intrinsic(prefer_literal=True)
def on_stack(_: Any, element: Any, count: Any) -> Any:
    """Room for a constant number of values, until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return alloca_once(builder, context.get_value_type(element.dtype), size=count.literal_value)

    return types.CPointer(element.dtype)(element, count), generate


@inline
def clear(pointer: Pointer, count: int) -> None:
    for index in range(count):
        pointer[index] = 0


@intrinsic
def load(_: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(values[0], VECTOR.llvm.as_pointer()), align=4)

    return VECTOR(pointer), generate


@intrinsic
def store(_: Any, pointer: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.bitcast(values[0], vector.llvm.as_pointer()), align=4)

    return types.none(pointer, vector), generate


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Ask for a cache line, at any address. Processors do not foresee masked accesses or short runs."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for_reading, second_level, data = INT(0), INT(2), INT(1)
        address = builder.bitcast(values[0], ADDRESS)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), address, for_reading, second_level, data)

    return types.none(pointer), generate


@inline
def stream(pointer: Pointer) -> Pointer:
    """The same pointer, for a loop that moves steadily along an array. What comes soon is prefetched."""
    prefetch(pointer + _PAGE)
    return pointer


@intrinsic
def load_first(_: Any, pointer: Any, count: Any) -> Any:
    """Up to ``count`` values, and zeros after them. No memory beyond them is touched."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _load_first(builder, context.get_value_type(pointer.dtype), WIDTH, *values)

    return VECTOR(pointer, types.int64), generate


@intrinsic
def load_twice(_: Any, pointer: Any, count: Any) -> Any:
    """As ``load_first``, but each value fills two lanes, which undoes a pooling."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        half = _load_first(builder, context.get_value_type(pointer.dtype), WIDTH // 2, *values)
        return shuffled(builder, half, half, (lane // 2 for lane in range(WIDTH)))

    return VECTOR(pointer, types.int64), generate


@intrinsic
def store_first(_: Any, pointer: Any, count: Any, vector: Any) -> Any:
    """Store up to ``count`` lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, wanted, value = values
        lanes = vector.llvm.count
        if pointer.dtype == types.uint8:
            whole_numbers = builder.fptosi(value, ir.VectorType(INT, lanes))
            value = builder.trunc(whole_numbers, ir.VectorType(ir.IntType(8), lanes))
        address = builder.bitcast(address, value.type.as_pointer())
        name = f"masked.store.{_suffix(value.type)}"
        _whole_or_masked(
            builder,
            wanted,
            lanes,
            lambda: builder.store(value, address, align=1),
            lambda mask: call_llvm(builder, name, ir.VoidType(), value, address, INT(1), mask),
        )

    return types.none(pointer, types.int64, vector), generate


@intrinsic
def gather_pairs(_: Any, pointer: Any, rows: Any, pitch: Any, columns: Any) -> Any:
    """For each lane, ``pointer[row * pitch + column]`` and the float after it, as two vectors.

    Plain loads are faster than gather instructions on most processors.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row, column = builder.fptosi(values[1], INTS), builder.fptosi(values[3], INTS)
        offsets = builder.add(builder.mul(row, repeated(builder, builder.trunc(values[2], INT))), column)
        halves = [ir.VectorType(ir.DoubleType(), WIDTH // 2)(None)] * 2
        for lane in range(WIDTH):
            address = builder.gep(values[0], [builder.extract_element(offsets, INT(lane))])
            pair = builder.load(builder.bitcast(address, ir.DoubleType().as_pointer()), align=4)
            half, place = divmod(lane, WIDTH // 2)
            halves[half] = builder.insert_element(halves[half], pair, INT(place))
        low, high = (builder.bitcast(half, VECTOR.llvm) for half in halves)
        return pack_array(builder, [shuffled(builder, low, high, range(n, 2 * WIDTH, 2)) for n in range(2)])

    return types.UniTuple(VECTOR, 2)(pointer, rows, types.int64, columns), generate


def _load_first(builder: Any, element: Any, lanes: int, pointer: Any, count: Any) -> Any:
    kind = ir.VectorType(element, lanes)
    address = builder.bitcast(pointer, kind.as_pointer())
    slot = alloca_once(builder, kind)
    name = f"masked.load.{_suffix(kind)}"
    _whole_or_masked(
        builder,
        count,
        lanes,
        lambda: builder.store(builder.load(address, align=1), slot),
        lambda mask: builder.store(call_llvm(builder, name, kind, address, INT(1), mask, kind(None)), slot),
    )
    value = builder.load(slot)
    if element != FLOAT:
        return builder.uitofp(value, ir.VectorType(FLOAT, lanes))
    # Without a fence, LLVM may move the mask to the arithmetic that follows, and load a whole vector.
    return call_llvm(builder, f"arithmetic.fence.v{lanes}f32", kind, value)


def _whole_or_masked(
    builder: Any, count: Any, lanes: int, whole: Callable[[], Any], masked: Callable[[Any], Any]
) -> None:
    """With AVX-512 a mask is cheaper than a branch. Elsewhere masks are slow, and kept for a row's end."""
    if AVX512:
        masked(lanes_below(builder, count, lanes))
        return
    with builder.if_else(builder.icmp_signed(">=", count, count.type(lanes)), likely=True) as (full, partial):
        with full:
            whole()
        with partial:
            masked(lanes_below(builder, count, lanes))


def _suffix(kind: ir.VectorType) -> str:
    return f"v{kind.count}{'f32' if kind.element == FLOAT else 'i8'}.p0"
