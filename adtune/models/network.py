"""A network for several folds: every parameter, buffer and activation has a leading fold axis."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from adtune.kernels.engine import Engine
from adtune.models.backbone import Backbone
from adtune.models.blocks import plain_block
from adtune.models.fused import FusedBlock
from adtune.models.head import Head
from adtune.models.initialisation import glorot_
from adtune.models.layout import BlockLayout, Shape, block_layouts, feature_count, is_fused
from adtune.models.stacked import Stacked
from adtune.settings import Architecture


class Network(nn.Module):
    """``shape`` is a sample's. With a ``backbone``, the input is the output of its frozen part."""

    def __init__(
        self,
        architecture: Architecture,
        shape: Shape,
        classes: int,
        *,
        seeds: Sequence[int],
        engine: Engine,
        backbone: Backbone | None = None,
        mixed: bool = False,
    ) -> None:
        super().__init__()
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self.averages = backbone is None and architecture.pooling == "average"
        self.body: nn.Module
        if backbone is not None:
            self.body = Stacked([copy.deepcopy(backbone.trained) for _ in seeds], mixed=mixed)
            features = backbone.features
        else:
            layouts = block_layouts(architecture, shape)
            features = feature_count(architecture, layouts[-1])
            if is_fused(architecture):
                self.body = nn.Sequential(
                    *(FusedBlock(layout, architecture.block_norm, engine, generators) for layout in layouts)
                )
            else:
                bodies = [_plain_body(architecture, layouts, generator) for generator in generators]
                self.body = Stacked(bodies, mixed=mixed)
        self.head = Head(architecture, features, classes, generators)

    def forward(self, x: Tensor, dropout_keys: Tensor | None = None) -> Tensor:
        """Samples (F, B, C, ...) to logits (F, B, classes)."""
        x = self.body(x)
        return self.head(x.flatten(3).mean(-1) if self.averages else x.flatten(2), dropout_keys)

    def fold_state(self, position: int) -> dict[str, np.ndarray]:
        """One fold's tensors, without the fold axis. On a CPU they are views."""
        return {name: value[position].cpu().numpy() for name, value in self.state_dict().items()}

    def adopt_state(self, state: Mapping[str, Tensor]) -> None:
        """Make a one-fold network use the tensors of ``fold_state``, without copying them."""
        self.load_state_dict({name: state[name][None] for name in self.state_dict()}, assign=True)


def _plain_body(
    architecture: Architecture, layouts: Sequence[BlockLayout], generator: torch.Generator
) -> nn.Module:
    body = nn.Sequential(*(plain_block(architecture, layout) for layout in layouts))
    for layer in body.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            glorot_(layer.weight, generator)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return body
