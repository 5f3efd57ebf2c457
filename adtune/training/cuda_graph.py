"""Replaying a step as one CUDA graph."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from adtune.gc_control import collection_paused


class CudaGraph:
    """Runs one step, whose arguments keep their shapes. A result is valid until the next run.

    The first run is eager, and a real step, so that kernels are loaded before the capture. The step is not
    stored: its owner would then refer to itself, and hold the device's memory until a collection.
    """

    def __init__(self) -> None:
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []
        self._output: Tensor | None = None

    def run(self, step: Callable[..., Tensor], *arguments: Tensor) -> Tensor:
        with torch.cuda.device(arguments[0].device):
            if not self._inputs:
                return self._warm_up(step, arguments)
            if self._output is None:
                self._output = self._capture(step)
            for static, argument in zip(self._inputs, arguments, strict=True):
                static.copy_(argument)
            self._graph.replay()
        return self._output

    def _warm_up(self, step: Callable[..., Tensor], arguments: Sequence[Tensor]) -> Tensor:
        self._inputs = [each.clone() for each in arguments]
        self._stream = _capture_stream(arguments[0].device)
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            output = step(*self._inputs)
        torch.cuda.synchronize()
        return output

    def _capture(self, step: Callable[..., Tensor]) -> Tensor:
        # Other threads, such as one that polls the GPU's memory, may go on calling CUDA.
        capture = torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local")
        with collection_paused(), capture:  # Freeing an abandoned trial's graph would spoil the capture.
            return step(*self._inputs)


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """cuBLAS keeps a workspace for every stream that it has seen, so all trials use the same one."""
    return torch.cuda.Stream(device)
