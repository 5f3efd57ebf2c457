"""What the 2D and 3D CNNs share: a stack of convolution blocks, trained from scratch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adtune.errors import InputError
from adtune.models.layout import BlockLayout, block_layouts
from adtune.training.families.base import Cost, Family

if TYPE_CHECKING:
    from torch import Generator, nn

    from adtune.kernels.engine import Engine

CNN_KEYS = ("block", "block_norm", "feature_maps", "depth", "growth", "widths", "normalisation", "emphasis")


class Cnn(Family):
    @property
    def _blocks(self) -> list[BlockLayout]:
        return block_layouts(self.settings.architecture, self.layout.shape)

    def check(self) -> None:
        architecture, layouts = self.settings.architecture, self._blocks
        # Normalisation needs two values in a channel, which a lone sample of one voxel does not give.
        alone = architecture.block_norm != "batch" or self.settings.optimisation.batch_size == 1
        for fitting, layout in enumerate(layouts):
            normalised = layout.shape if architecture.block == "stride1" else layout.shape_in
            if min(layout.shape) < 1 or (alone and math.prod(normalised) == 1):
                raise InputError(
                    f"A depth of {len(layouts)} is impossible for {'x'.join(map(str, self.layout.shape))} "
                    f"voxels: nothing is left for block {fitting + 1}. Use a depth of at most {fitting}."
                )

    def cost(self) -> Cost:
        architecture, axes = self.settings.architecture, len(self.layout.shape)
        parameters = multiplications = activations = 0
        for layout in self._blocks:
            voxels = math.prod(layout.shape_in)
            weights = 3**axes * layout.channels_in * layout.channels
            if architecture.block == "residual":
                weights += 3**axes * layout.channels**2
            multiplications += weights * voxels
            if architecture.block == "blur_learned":
                weights += 2**axes * layout.channels**2
                multiplications += layout.channels**2 * voxels
            parameters += weights + 2 * layout.channels
            activations += layout.channels * voxels * (2 if self.fused else 6)
        features = layout.channels * (math.prod(layout.shape) if architecture.pooling == "flatten" else 1)
        return Cost(parameters, features, multiplications, activations)

    def body(self, generators: Sequence[Generator], engine: Engine, mixed: bool) -> tuple[nn.Module, int]:
        from torch import nn

        from adtune.models import blocks, fused, initialisation, stacked

        architecture, features = self.settings.architecture, self.cost().features
        if self.fused:
            norm = architecture.block_norm
            layers = (fused.FusedBlock(layout, norm, engine, generators) for layout in self._blocks)
            return nn.Sequential(*layers), features
        copies = []
        for generator in generators:
            copies.append(nn.Sequential(*(blocks.plain_block(architecture, each) for each in self._blocks)))
            initialisation.initialise_convolutions(copies[-1], generator)
        return stacked.Stacked(copies, mixed=mixed), features
