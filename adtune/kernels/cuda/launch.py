"""Kernels that are compiled once, whatever the shapes and widths that they are given.

Triton's own launcher compiles again for each pattern of divisibility among the integer arguments.
A search meets many such patterns, and each compilation takes as long as a third of a trial.
"""

import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel

INTERPRETED = triton.knobs.runtime.interpret

FORWARD = torch.float16
BACKWARD = torch.float32 if INTERPRETED else torch.bfloat16  # The interpreter cannot multiply bfloat16.

Floats = tl.pointer_type(tl.float32)
Doubles = tl.pointer_type(tl.float64)
Indices = tl.pointer_type(tl.int64)
Forwards = tl.pointer_type(tl.float16)
Backwards = tl.pointer_type(tl.bfloat16)

_POINTERS = {
    "*fp32": torch.float32,
    "*fp64": torch.float64,
    "*i64": torch.int64,
    "*fp16": FORWARD,
    "*bf16": BACKWARD,
}
# Only this package makes tensors of these types, so each starts an allocation and is read 16 bytes at a time.
_ALIGNED = ("*fp16", "*bf16")


@dataclass(frozen=True, eq=False)
class Kernel:
    """``tile`` is the value of the function's last parameter: how many items a program takes at once."""

    function: triton.JITFunction
    signature: dict[str, str]
    tile: int
    warps: int
    stages: int

    def __call__(self, grid: tuple[int, ...], *arguments: Tensor | int) -> None:
        for (name, kind), argument in zip(self.signature.items(), arguments, strict=True):
            if isinstance(argument, Tensor) and argument.dtype != _POINTERS[kind]:
                raise TypeError(f"'{name}' must be {_POINTERS[kind]}, but is {argument.dtype}.")
        if INTERPRETED:
            self.function[grid](*arguments, self.tile)
            return
        device = next(argument.device for argument in arguments if isinstance(argument, Tensor))
        with torch.cuda.device(device):
            _loaded(device)[self][(*grid, 1, 1)](*arguments, self.tile)

    def tiles(self, items: int) -> int:
        return -(-items // self.tile)

    def compile(self, target: GPUTarget) -> CompiledKernel:
        """Needs no GPU. Triton keeps the result on disk."""
        aligned = {
            (position,): [["tt.divisibility", 16]]
            for position, kind in enumerate(self.signature.values())
            if kind in _ALIGNED
        }
        signature = {**self.signature, "TILE": "constexpr"}
        source = ASTSource(self.function, signature, {"TILE": self.tile}, aligned)
        return triton.compile(source, target, {"num_warps": self.warps, "num_stages": self.stages})


KERNELS: list[Kernel] = []


def kernel(*, tile: int, warps: int, stages: int = 1) -> Callable[[Callable[..., None]], Kernel]:
    """Like ``triton.jit``, for a function whose parameters are annotated and end with ``TILE``."""

    def register(function: Callable[..., None]) -> Kernel:
        *parameters, _ = inspect.signature(function).parameters.values()
        signature = {each.name: _type_name(each.annotation) for each in parameters}
        KERNELS.append(Kernel(triton.jit(function), signature, tile, warps, stages))
        return KERNELS[-1]

    return register


def _type_name(annotation: tl.dtype) -> str:
    if not annotation.is_ptr():
        return annotation.mangle()
    return f"*{annotation.element_ty.mangle()}"


@cache
def _loaded(device: torch.device) -> dict[Kernel, CompiledKernel]:
    """All kernels at the first use of any, since side by side they compile in a fraction of the time."""
    target = triton.runtime.driver.active.get_current_target()
    with ThreadPoolExecutor(len(KERNELS)) as pool:
        return dict(zip(KERNELS, pool.map(partial(_load, device, target), KERNELS), strict=True))


def _load(device: torch.device, target: GPUTarget, kernel: Kernel) -> CompiledKernel:
    compiled = kernel.compile(target)
    with torch.cuda.device(device):
        compiled[1, 1, 1]  # Choosing a grid builds the launcher and loads the code, but runs nothing.
    return compiled
