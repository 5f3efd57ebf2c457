"""A trial's fold networks, rebuilt from their weights to predict on a CPU in float32."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from adtune.kernels import reference
from adtune.kernels.engine import choose_engine
from adtune.models.backbone import build_backbone
from adtune.models.layout import Shape, sample_layout
from adtune.models.network import Network
from adtune.settings import Settings
from adtune.training.data.device_cache import shared_tensor
from adtune.training.data.feeds import BackboneFeed, Feed, cnn_feed, samples_of
from adtune.training.data.normalisation import Normalisation
from adtune.training.data.sample_buffer import SampleBuffer

_CPU = torch.device("cpu")


class Ensemble:
    """Scans are filtered (N, X, Y, Z). Each goes through alone, so no result depends on the others."""

    def __init__(
        self, settings: Settings, shape: Shape, classes: int, weights: Mapping[str, np.ndarray]
    ) -> None:
        self._settings = settings
        parts: dict[str, dict[str, Tensor]] = {}
        for key, value in weights.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = shared_tensor(value)
        folds = [parts[f"fold{fold}"] for fold in range(sum(part.startswith("fold") for part in parts))]

        sample_shape = sample_layout(settings, shape)[1]
        backbone = None
        self._feeds: list[Feed]  # One for each fold, or one for all
        if settings.architecture.model == "transfer":
            backbone = build_backbone(settings.architecture, sample_shape, None)
            backbone.frozen.load_state_dict(parts["frozen"])
            self._feeds = [BackboneFeed(backbone.frozen, mixed=False)]
        else:
            fitted = Normalisation(**parts["input"])
            # The reference feed is the one that is differentiable in the scan.
            self._feeds = [
                cnn_feed(settings, shape, fitted.of([fold], _CPU), reference) for fold in range(len(folds))
            ]

        engine = choose_engine("fused", _CPU)
        self._networks = []
        for state in folds:
            with torch.device("meta"):  # No memory is taken for starting weights.
                network = Network(
                    settings.architecture, sample_shape, classes, seeds=[0], engine=engine, backbone=backbone
                )
            network.adopt_state(state)
            self._networks.append(network.eval().requires_grad_(False))

    def probabilities(self, scans: np.ndarray) -> np.ndarray:
        """(folds, N, classes), averaged over a scan's slices for 2D models."""
        return self.slice_probabilities(scans).mean(2)

    @torch.no_grad()
    def slice_probabilities(self, scans: np.ndarray) -> np.ndarray:
        """(folds, N, samples per scan, classes)."""
        scored = []
        for scan in scans:
            samples = samples_of(shared_tensor(np.asarray(scan, np.float32))[None], self._settings)
            inputs = cycle(_whole_scan(feed, samples) for feed in self._feeds)
            logits = [network(x) for network, x in zip(self._networks, inputs, strict=False)]
            scored.append(torch.cat(logits).softmax(-1))
        return torch.stack(scored, dim=1).numpy()

    def logits(self, scans: Tensor, fold: int) -> Tensor:
        """One fold's (N, classes), averaged over slices, and differentiable in ``scans``."""
        network, feed = self._networks[fold], self._feeds[fold % len(self._feeds)]
        inputs = (_whole_scan(feed, samples_of(scan[None], self._settings)) for scan in scans)
        return torch.cat([network(x).mean(1) for x in inputs])


def _whole_scan(feed: Feed, samples: Tensor) -> Tensor:
    rows = torch.arange(samples.shape[1])[None]
    return feed(SampleBuffer(samples, _CPU, rows.numel()), rows, torch.ones(rows.shape), None)
