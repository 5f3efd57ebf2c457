"""Replaying a step as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP_CALLS = 2


class Captured:
    """Calls ``step``, whose arguments keep their shapes. The result is valid until the next call.

    The first calls run eagerly, as real steps, so that kernels are compiled before the capture.
    """

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step = step
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, *arguments: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            return self._step(*arguments)
        if self._calls == _WARM_UP_CALLS + 1:
            self._inputs = [each.clone() for each in arguments]
            with torch.cuda.graph(self._graph):
                self._output = self._step(*self._inputs)
        for static, argument in zip(self._inputs, arguments, strict=True):
            static.copy_(argument)
        self._graph.replay()
        return self._output
