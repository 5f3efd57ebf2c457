"""A step's access to samples that are on the device, or are streamed to it."""

import torch
from torch import Tensor


class SampleBuffer:
    """Samples (scans, samples per scan, ...) at a fixed address, as a CUDA graph needs.

    If they are on the device, these are all of them. Otherwise they are one step's, up to ``size``,
    which ``load`` sends through pinned memory.
    """

    def __init__(self, samples: Tensor, device: torch.device, size: int) -> None:
        self._source = self.samples = samples
        self.streamed = samples.device.type != device.type
        if self.streamed:
            self.samples = torch.empty(size, 1, *samples.shape[2:], dtype=samples.dtype, device=device)

    def load(self, host_rows: Tensor) -> None:
        if self.streamed:
            chosen = _take(self._source, host_rows.flatten())
            self.samples[: len(chosen), 0].copy_(chosen.pin_memory(), non_blocking=True)

    def locate(self, rows: Tensor) -> Tensor:
        """Where the loaded ``rows`` are in ``samples``."""
        return torch.arange(rows.numel(), device=rows.device).view(rows.shape) if self.streamed else rows

    def take(self, rows: Tensor) -> Tensor:
        return _take(self.samples, self.locate(rows))


def _take(samples: Tensor, rows: Tensor) -> Tensor:
    return samples[rows // samples.shape[1], rows % samples.shape[1]]
