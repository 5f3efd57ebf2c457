"""A network for several folds: every parameter, buffer and activation has a leading fold axis."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from adtune.models.head import Head
from adtune.settings import Architecture


class Network(nn.Module):
    """A family's body, which gives ``features`` values for each sample, and the dense layers."""

    def __init__(
        self,
        architecture: Architecture,
        body: nn.Module,
        features: int,
        classes: int,
        generators: Sequence[torch.Generator],
    ) -> None:
        super().__init__()
        self.body, self.head = body, Head(architecture, features, classes, generators)
        self.averages = architecture.pooling == "average"

    def forward(self, x: Tensor, dropout_keys: Tensor | None = None) -> Tensor:
        """Samples (F, B, C, ...) to logits (F, B, classes). A body may have averaged its maps itself."""
        x = self.body(x)
        return self.head(
            x.flatten(3).mean(-1) if self.averages and x.dim() > 3 else x.flatten(2), dropout_keys
        )
