"""Turning rows of stored samples into a network's input. Training and prediction share this."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from adtune.kernels.engine import Engine
from adtune.kernels.reference import warped
from adtune.models.layout import SampleLayout
from adtune.models.precision import mixed_precision
from adtune.training.data.normalisation import Normalisation
from adtune.training.data.sample_buffer import SampleBuffer


class Feed(Protocol):
    def __call__(self, buffer: SampleBuffer, rows: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
        """The input (F, B, C, ...) for the fields of a ``Batch``."""


@dataclass(frozen=True)
class VolumeFeed:
    engine: Engine
    normalisation: Normalisation

    def __call__(self, buffer: SampleBuffer, rows: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
        fitted = self.normalisation
        x = self.engine.draw(
            buffer.samples[:, 0], buffer.locate(rows), warp, gain, fitted.centre, fitted.scale
        )
        return x if fitted.emphasis is None else x.mul_(fitted.emphasis[:, None, None])


@dataclass(frozen=True)
class SliceFeed:
    centre: Tensor  # (F, slices, H, W)
    scale: Tensor  # (F, slices, H, W), or (F, slices, 1, 1)

    def __call__(self, buffer: SampleBuffer, rows: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
        own = torch.arange(len(rows), device=rows.device)[:, None], rows % self.centre.shape[1]
        return ((_augmented(buffer.take(rows), gain, warp) - self.centre[own]) * self.scale[own]).unsqueeze(2)


@dataclass(frozen=True)
class BackboneFeed:
    """Passes 8-bit slices through a backbone's frozen part."""

    frozen: nn.Module
    mixed: bool

    def __call__(self, buffer: SampleBuffer, rows: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
        x = _augmented(buffer.take(rows) / 255, gain, warp)
        return self.features(x.flatten(0, 1)).unflatten(0, rows.shape)

    def features(self, slices: Tensor) -> Tensor:
        with mixed_precision(slices.device, enabled=self.mixed):
            return self.frozen(slices[:, None])


def normalised_feed(layout: SampleLayout, normalisation: Normalisation, engine: Engine) -> Feed:
    if layout.axis is None:
        return VolumeFeed(engine, normalisation)
    centre = layout.samples(normalisation.centre.expand(-1, *layout.scan_shape))
    scale = normalisation.scale[:, None, None, None].expand(*centre.shape[:2], 1, 1)
    if normalisation.emphasis is not None:
        scale = scale * layout.samples(normalisation.emphasis)
    return SliceFeed(centre.contiguous(), scale.contiguous())


def feature_feed(buffer: SampleBuffer, rows: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
    """For samples that are already a frozen part's output, and so cannot be augmented."""
    return buffer.take(rows)


def _augmented(slices: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
    if warp is not None:
        slices = warped(slices.flatten(0, 1), warp.flatten(0, 1)).unflatten(0, gain.shape)
    return slices * gain[..., None, None]
