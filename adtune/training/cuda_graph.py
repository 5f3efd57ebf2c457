"""Replaying a step as one CUDA graph."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from adtune.gc_control import collection_paused


class Captured:
    """Calls ``step``, whose arguments keep their shapes. The result is valid until the next call.

    The first call runs eagerly, as a real step, so that kernels are loaded before the capture.
    """

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step = step
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []
        self._output: Tensor | None = None

    def __call__(self, *arguments: Tensor) -> Tensor:
        with torch.cuda.device(arguments[0].device):
            if not self._inputs:
                return self._warm_up(arguments)
            if self._output is None:
                self._output = self._capture()
            for static, argument in zip(self._inputs, arguments, strict=True):
                static.copy_(argument)
            self._graph.replay()
        return self._output

    def _warm_up(self, arguments: Sequence[Tensor]) -> Tensor:
        self._inputs = [each.clone() for each in arguments]
        self._stream = _capture_stream(arguments[0].device)
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            output = self._step(*self._inputs)
        torch.cuda.synchronize()
        return output

    def _capture(self) -> Tensor:
        # Other threads, such as one that polls the GPU's memory, may go on calling CUDA.
        capture = torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local")
        with collection_paused(), capture:  # Freeing an abandoned trial's graph would spoil the capture.
            return self._step(*self._inputs)


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """cuBLAS keeps a workspace for every stream that it has seen, so all trials use the same one."""
    return torch.cuda.Stream(device)
