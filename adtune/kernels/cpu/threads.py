"""Parallel loops on PyTorch's own OpenMP threads.

Those threads spin for a while after each PyTorch operation, so a second pool would compete with them.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from llvmlite import ir
from numba.core import cgutils, types

from adtune.kernels.cpu.compiling import emit_call, intrinsic
from adtune.kernels.cpu.host import X86

_INT, _LONG = ir.IntType(32), ir.IntType(64)
_WORKER = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
_LAUNCHER = ir.FunctionType(ir.VoidType(), [_WORKER.as_pointer(), cgutils.voidptr_t, _INT, _INT])
_FLUSH_DENORMALS = 0x8040  # The flush-to-zero and denormals-are-zero bits of the MXCSR register.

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
        size, launcher = cgutils.unpack_tuple(builder, values[0])
        job = cgutils.make_anonymous_struct(builder, [_LONG(0), _LONG(0), values[1], values[3]])
        shared = builder.bitcast(cgutils.alloca_once_value(builder, job), cgutils.voidptr_t)
        worker = _define_worker(context, builder.module, job.type, task, arguments)
        several = builder.and_(*(builder.icmp_signed(">", each, _LONG(1)) for each in (size, values[1])))
        with builder.if_else(several) as (together, alone):
            with together:
                launch = builder.inttoptr(launcher, _LAUNCHER.as_pointer())
                builder.call(launch, [worker, shared, builder.trunc(size, _INT), _INT(0)])
            with alone:
                builder.call(worker, [shared])

    return types.none(team, types.int64, task, arguments), generate


def _define_worker(context: Any, module: Any, job_type: Any, task: Any, kinds: Any) -> ir.Function:
    """What each thread runs on a job: (threads that joined, tasks taken, count, arguments)."""
    worker = ir.Function(module, _WORKER, module.get_unique_name("worker"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    job = builder.bitcast(worker.args[0], job_type.as_pointer())
    joined, taken, count, arguments = (cgutils.gep_inbounds(builder, job, 0, field) for field in range(4))
    thread = builder.atomic_rmw("add", joined, _LONG(1), "monotonic")
    values = cgutils.unpack_tuple(builder, builder.load(arguments))
    with _without_denormals(builder), cgutils.for_range(builder, builder.load(count)) as loop:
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
    slot = cgutils.alloca_once(builder, _INT)

    def transfer(instruction: str) -> None:
        function = cgutils.get_or_insert_function(builder.module, _WORKER, f"llvm.x86.sse.{instruction}")
        builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])

    transfer("stmxcsr")
    before = builder.load(slot)
    builder.store(builder.or_(before, _INT(_FLUSH_DENORMALS)), slot)
    transfer("ldmxcsr")
    yield
    builder.store(before, slot)
    transfer("ldmxcsr")
