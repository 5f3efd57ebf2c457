"""Running PyTorch's own layers for several folds at the same time."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


def each_fold(function: Callable[[int, Tensor], Result], x: Tensor) -> list[Result]:
    """``function(fold, x[fold])`` for every fold. A grouped convolution would be slower than separate ones.

    One fold's layers seldom fill a GPU, so there each gets a stream. Its backward pass uses the same one,
    and in a captured graph the folds become parallel branches.
    """
    if not x.is_cuda:
        return [function(fold, batch) for fold, batch in enumerate(x)]
    caller = torch.cuda.current_stream(x.device)
    streams = [_stream(x.device, fold) for fold in range(len(x))]
    results = []
    for fold, (batch, stream) in enumerate(zip(x, streams, strict=True)):
        stream.wait_stream(caller)
        batch.record_stream(stream)  # Or its memory could be reused while the backward pass reads it.
        with torch.cuda.stream(stream):
            results.append(function(fold, batch))
    for stream in streams:
        caller.wait_stream(stream)
    return results


@cache
def _stream(device: torch.device, fold: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
