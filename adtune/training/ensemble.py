"""A trial's fold networks, rebuilt from their weights to predict on a CPU in float32."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from adtune.kernels.engine import choose_engine
from adtune.models.layout import Shape
from adtune.settings import Settings
from adtune.training.data.device_cache import shared_tensor
from adtune.training.data.feeds import Feed
from adtune.training.data.sample_buffer import SampleBuffer
from adtune.training.families import FAMILIES

_CPU = torch.device("cpu")


class Ensemble:
    """Scans are filtered (N, X, Y, Z). Each goes through alone, so no result depends on the others."""

    def __init__(
        self, settings: Settings, shape: Shape, classes: int, weights: Mapping[str, np.ndarray]
    ) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, value in weights.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = shared_tensor(value)
        self._family = FAMILIES[settings.architecture.model](settings, shape)
        self._feeds = self._family.prediction_feeds(parts)
        engine = choose_engine("fused", _CPU)
        self._networks = []
        for fold in range(sum(part.startswith("fold") for part in parts)):
            with torch.device("meta"):  # No memory is taken for starting weights.
                network = self._family.network(classes, [0], engine)
            state = {name: parts[f"fold{fold}"][name][None] for name in network.state_dict()}
            network.load_state_dict(state, assign=True)
            self._networks.append(network.eval().requires_grad_(False))

    def probabilities(self, scans: np.ndarray) -> np.ndarray:
        """(folds, N, classes), averaged over a scan's slices for 2D models."""
        return self.slice_probabilities(scans).mean(2)

    @torch.no_grad()
    def slice_probabilities(self, scans: np.ndarray) -> np.ndarray:
        """(folds, N, samples per scan, classes)."""
        scored = []
        for scan in scans:
            samples = self._family.samples(shared_tensor(np.asarray(scan, np.float32))[None])
            inputs = cycle(_whole_scan(feed, samples) for feed in self._feeds)
            logits = [network(x) for network, x in zip(self._networks, inputs, strict=False)]
            scored.append(torch.cat(logits).softmax(-1))
        return torch.stack(scored, dim=1).numpy()

    def logits(self, scans: Tensor, fold: int) -> Tensor:
        """One fold's (N, classes), averaged over slices, and differentiable in ``scans``."""
        network, feed = self._networks[fold], self._feeds[fold % len(self._feeds)]
        inputs = (_whole_scan(feed, self._family.samples(scan[None])) for scan in scans)
        return torch.cat([network(x).mean(1) for x in inputs])


def _whole_scan(feed: Feed, samples: Tensor) -> Tensor:
    rows = torch.arange(samples.shape[1])[None]
    return feed(SampleBuffer(samples, _CPU, rows.numel()), rows, torch.ones(rows.shape), None)
