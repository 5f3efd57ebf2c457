"""Readying a cohort for one trial: its samples on the device, and each fold's feed."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from adtune.errors import RunError
from adtune.kernels.engine import Engine
from adtune.models.backbone import Backbone, build_backbone
from adtune.models.layout import sample_layout
from adtune.settings import Settings
from adtune.training.data.device_cache import keep, placed, shared_tensor
from adtune.training.data.feeds import BackboneFeed, Feed, cnn_feed, feature_feed, samples_of
from adtune.training.data.fold_data import FoldData
from adtune.training.data.normalisation import fit_normalisation


class CnnSupply:
    backbone = None

    def __init__(
        self, data: FoldData, settings: Settings, engine: Engine, device: torch.device, room: int
    ) -> None:
        self._settings, self._engine, self._device = settings, engine, device
        self._shape = data.scans.shape[1:]
        place = device, data.scans.nbytes <= room
        # A CPU has no copy to keep, and its view would pin the last trial's cohort in Ray's store.
        name = "" if device.type == "cpu" else data.key
        scans = keep("scans", name, place, lambda: placed(shared_tensor(data.scans), device, room))
        self._normalisation = fit_normalisation(data.statistics, settings.input)
        self.samples = samples_of(scans, settings)

    def feed(self, folds: Sequence[int]) -> Feed:
        return cnn_feed(
            self._settings, self._shape, self._normalisation.of(folds, self._device), self._engine
        )

    def weights(self) -> dict[str, np.ndarray]:
        """What prediction needs in order to repeat the feed."""
        return {f"input.{name}": part.numpy() for name, part in self._normalisation.parts.items()}


class BackboneSupply:
    """Without augmentation, the frozen part runs once for each slice, if its output fits in ``room``."""

    def __init__(
        self,
        data: FoldData,
        settings: Settings,
        pretrained: Mapping[str, np.ndarray] | None,
        device: torch.device,
        room: int,
    ) -> None:
        if pretrained is None:
            raise RunError("A transfer trial needs its backbone's pretrained weights.")
        architecture = settings.architecture
        shape = sample_layout(settings, data.scans.shape[1:])[1]
        self.backbone: Backbone = build_backbone(architecture, shape, pretrained)
        backbone_feed = BackboneFeed(self.backbone.frozen.to(device), mixed=True)
        slices = samples_of(shared_tensor(data.scans), settings)

        def features_of(scan: Tensor) -> Tensor:
            return backbone_feed.features(scan.to(device) / 255)

        def all_features() -> Tensor:
            features = first.new_empty(len(slices), *first.shape)
            for row, scan in zip(features, slices, strict=True):
                row.copy_(features_of(scan))
            return features

        first = features_of(slices[0])
        self._feed: Feed
        if settings.augmentation.augmentation == "none" and first.nbytes * len(slices) <= room:
            details = (
                device,
                settings.input,
                architecture.backbone,
                architecture.weights,
                architecture.trained_stages,
                architecture.backbone_input,
                architecture.pooling,
            )
            self.samples, self._feed = keep("features", data.key, details, all_features), feature_feed
        else:
            self.samples, self._feed = placed(slices, device, room), backbone_feed

    def feed(self, folds: Sequence[int]) -> Feed:
        return self._feed

    def weights(self) -> dict[str, np.ndarray]:
        frozen = self.backbone.frozen.state_dict()
        return {f"frozen.{name}": value.cpu().contiguous().numpy() for name, value in frozen.items()}


Supply = CnnSupply | BackboneSupply
