"""Turning rows of stored samples into a network's input. Training and prediction share this."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from adtune.kernels.engine import Engine
from adtune.kernels.reference import warped
from adtune.models.layout import Shape, slicing
from adtune.models.precision import mixed_precision
from adtune.settings import Input, Settings
from adtune.training.data.normalisation import Normalisation
from adtune.training.data.sample_buffer import SampleBuffer


class Feed(Protocol):
    def __call__(self, buffer: SampleBuffer, rows: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
        """The input (F, B, C, ...) for the fields of a ``plan.Batch``."""


def samples_of(scans: Tensor, settings: Settings) -> Tensor:
    """(N, X, Y, Z) as (N, 1, X, Y, Z) or (N, slices, H, W); a view, except for a backbone."""
    if settings.architecture.model == "cnn3d":
        return scans[:, None]
    if settings.architecture.model == "cnn2d":
        return _slices(scans, settings.input)
    return torch.stack([_slices(_eight_bit(scan)[None], settings.input)[0] for scan in scans])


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


def cnn_feed(settings: Settings, shape: Shape, normalisation: Normalisation, engine: Engine) -> Feed:
    if settings.architecture.model == "cnn3d":
        return VolumeFeed(engine, normalisation)
    centre = _slices(normalisation.centre.expand(-1, *shape), settings.input)
    scale = normalisation.scale[:, None, None, None].expand(*centre.shape[:2], 1, 1)
    if normalisation.emphasis is not None:
        scale = scale * _slices(normalisation.emphasis, settings.input)
    return SliceFeed(centre.contiguous(), scale.contiguous())


def feature_feed(buffer: SampleBuffer, rows: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
    """For samples that are already a frozen part's output, and so cannot be augmented."""
    return buffer.take(rows)


def _augmented(slices: Tensor, gain: Tensor, warp: Tensor | None) -> Tensor:
    if warp is not None:
        slices = warped(slices.flatten(0, 1), warp.flatten(0, 1)).unflatten(0, gain.shape)
    return slices * gain[..., None, None]


def _slices(volumes: Tensor, spec: Input) -> Tensor:
    axis, positions = slicing(spec, volumes.shape[1:])
    return volumes.movedim(axis + 1, 1)[:, positions.start : positions.stop : positions.step]


def _eight_bit(scan: Tensor) -> Tensor:
    """Whole numbers from 0 to 255 at the scan's maximum. Gradients pass the rounding unchanged."""
    levels = scan.clamp_min(0) * (255 / scan.detach().max().clamp_min(1e-12))
    if scan.requires_grad:
        return levels + (levels.round() - levels).detach()
    return levels.round().to(torch.uint8)
