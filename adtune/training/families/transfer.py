"""A pretrained timm backbone on 8-bit slices. All folds share its frozen part, which belongs to the feed."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from adtune.errors import RunError
from adtune.training.families.base import SLICE_KEYS, Cost, Dataset, Family

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Generator, Tensor, device, nn

    from adtune.kernels.engine import Engine
    from adtune.models.backbone import Backbone
    from adtune.settings import Architecture
    from adtune.training.data.feeds import Feed
    from adtune.training.data.fold_data import FoldData

# A backbone's size is unknown until timm builds it, so Xception's stands for all.
_STAGE_PARAMETERS = 1_400_000
_STAGES = 16
_CHANNELS = 2048
_STRIDE = 32


class Transfer(Family):
    keys = ("backbone", "weights", "trained_stages", "backbone_input", *SLICE_KEYS)
    sliced = True

    @staticmethod
    def source(architecture: Architecture) -> tuple[str, ...]:
        return architecture.backbone, architecture.weights

    @staticmethod
    def fetch(architecture: Architecture) -> dict[str, ndarray]:
        from adtune.models.backbone import fetch_backbone

        return fetch_backbone(architecture)

    @cached_property
    def _backbone(self) -> Backbone:
        from adtune.models.backbone import build_backbone

        return build_backbone(self.settings.architecture, self.layout.shape, self.pretrained)

    def cost(self) -> Cost:
        architecture = self.settings.architecture
        positions = math.prod(math.ceil(size / _STRIDE) for size in self.layout.shape)
        stages = min(architecture.trained_stages, _STAGES)
        parameters = stages * _STAGE_PARAMETERS
        features = _CHANNELS * (positions if architecture.pooling == "flatten" else 1)
        return Cost(parameters, features, parameters * positions, 20 * (stages + 1) * features)

    def body(self, generators: Sequence[Generator], engine: Engine, mixed: bool) -> tuple[nn.Module, int]:
        from adtune.models.stacked import Stacked

        copies = [copy.deepcopy(self._backbone.trained) for _ in generators]
        return Stacked(copies, mixed=mixed), self._backbone.features

    def samples(self, scans: Tensor) -> Tensor:
        import torch

        return torch.stack([self.layout.samples(_eight_bit(scan)[None])[0] for scan in scans])

    def dataset(self, data: FoldData, engine: Engine, device: device, spare_bytes: int) -> Dataset:
        """Without augmentation, the frozen part runs once for each slice, if its output fits."""
        from adtune.training.data import device_cache, feeds

        if self.pretrained is None:
            raise RunError("A transfer trial needs its backbone's pretrained weights.")
        feed = feeds.BackboneFeed(self._backbone.frozen.to(device), mixed=True)
        weights = feed.frozen.state_dict(prefix="frozen.")
        slices = self.samples(device_cache.shared_tensor(data.scans))
        first = feed.features(slices[0].to(device) / 255)
        if self.settings.augmentation.augmentation != "none" or first.nbytes * len(slices) > spare_bytes:
            return Dataset(device_cache.to_device(slices, device, spare_bytes), lambda _: feed, weights)

        def all_features() -> Tensor:
            features = first.new_empty(len(slices), *first.shape)
            for row, scan in zip(features, slices, strict=True):
                row.copy_(feed.features(scan.to(device) / 255))
            return features

        spec = self.settings.architecture
        frozen = *self.source(spec), spec.trained_stages, spec.backbone_input, spec.pooling
        samples = device_cache.cached(
            "features", data.key, (device, self.settings.input, frozen), all_features
        )
        return Dataset(samples, lambda _: feeds.feature_feed, weights)

    def prediction_feeds(self, weights: Mapping[str, Mapping[str, Tensor]]) -> list[Feed]:
        from adtune.training.data.feeds import BackboneFeed

        self._backbone.frozen.load_state_dict(weights["frozen"])
        return [BackboneFeed(self._backbone.frozen, mixed=False)]


def _eight_bit(scan: Tensor) -> Tensor:
    """Whole numbers from 0 to 255 at the scan's maximum. Gradients pass the rounding unchanged."""
    levels = scan.clamp_min(0) * (255 / scan.detach().max().clamp_min(1e-12))
    if scan.requires_grad:
        return levels + (levels.round() - levels).detach()
    return levels.round().byte()
