"""Parallel loops on PyTorch's own OpenMP threads.

Those threads spin for a while after each PyTorch operation, so a second pool would compete with them.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from numba import types

from adtune.kernels.cpu.compiling import ADDRESS, intrinsic
from adtune.kernels.cpu.host import X86
from adtune.kernels.cpu.numba_internals import alloca_once, emit_call, for_range, ir, unpack_tuple
from adtune.kernels.cpu.vector import INT, call_llvm

_LONG = ir.IntType(64)
_WORKER = ir.FunctionType(ir.VoidType(), [ADDRESS])
_LAUNCHER = ir.FunctionType(ir.VoidType(), [_WORKER.as_pointer(), ADDRESS, INT, INT])
_FLUSH_DENORMALS = 0x8040  # The flush-to-zero and denormals-are-zero bits of the MXCSR register.

# PyTorch has no public handle on its OpenMP library. Its extension module, torch._C, is linked to it.
_GOMP_PARALLEL: Any = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_LAUNCHER_ADDRESS = ctypes.cast(_GOMP_PARALLEL, ctypes.c_void_p).value or 0


class Team(NamedTuple):
    size: int
    launcher: int  # the address of OpenMP's GOMP_parallel


def current_team() -> Team:
    """As many threads as PyTorch uses, or one if it was built without that entry to OpenMP."""
    return Team(torch.get_num_threads() if _LAUNCHER_ADDRESS else 1, _LAUNCHER_ADDRESS)


@intrinsic
def for_each(_: Any, team: Any, count: Any, task: Any, arguments: Any) -> Any:
    """Call ``task(number, thread, *arguments)`` for each number below ``count``, on any thread of the team.

    A task writes only to its own part of a result and to its thread's scratch, so that results do not
    depend on the size of the team.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        size, launcher = unpack_tuple(builder, values[0])
        empty = ir.LiteralStructType([_LONG, _LONG, _LONG, values[3].type])(None)
        job = builder.insert_value(builder.insert_value(empty, values[1], 2), values[3], 3)
        slot = alloca_once(builder, job.type)
        builder.store(job, slot)
        shared = builder.bitcast(slot, ADDRESS)
        worker = _define_worker(context, builder.module, job.type, task, arguments)
        several = builder.and_(*(builder.icmp_signed(">", each, _LONG(1)) for each in (size, values[1])))
        with builder.if_else(several) as (together, alone):
            with together:
                launch = builder.inttoptr(launcher, _LAUNCHER.as_pointer())
                builder.call(launch, [worker, shared, builder.trunc(size, INT), INT(0)])
            with alone:
                builder.call(worker, [shared])

    return types.none(team, types.int64, task, arguments), generate


def _define_worker(context: Any, module: Any, job_type: Any, task: Any, kinds: Any) -> ir.Function:
    """What each thread runs on a job: (threads that joined, tasks taken, count, arguments)."""
    worker = ir.Function(module, _WORKER, module.get_unique_name("worker"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    job = builder.bitcast(worker.args[0], job_type.as_pointer())
    joined, taken, count, arguments = (builder.gep(job, [INT(0), INT(n)], inbounds=True) for n in range(4))
    thread = builder.atomic_rmw("add", joined, _LONG(1), "monotonic")
    values = unpack_tuple(builder, builder.load(arguments))
    with _without_denormals(builder), for_range(builder, builder.load(count)) as loop:
        number = builder.atomic_rmw("add", taken, _LONG(1), "monotonic")
        with builder.if_then(builder.icmp_signed(">=", number, builder.load(count))):
            loop.do_break()
        emit_call(context, builder, task, (types.int64, types.int64, *kinds), [number, thread, *values])
    builder.ret_void()
    return worker


@contextmanager
def _without_denormals(builder: Any) -> Iterator[None]:
    """Saturated ELUs give denormal gradients, which many x86 processors multiply very slowly."""
    if not X86:
        yield
        return
    slot = alloca_once(builder, INT)
    address = builder.bitcast(slot, ADDRESS)
    call_llvm(builder, "x86.sse.stmxcsr", ir.VoidType(), address)
    before = builder.load(slot)
    builder.store(builder.or_(before, INT(_FLUSH_DENORMALS)), slot)
    call_llvm(builder, "x86.sse.ldmxcsr", ir.VoidType(), address)
    yield
    builder.store(before, slot)
    call_llvm(builder, "x86.sse.ldmxcsr", ir.VoidType(), address)
