"""Starting weights. Each fold has a generator, so that its weights do not depend on its companions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


def glorot_(weight: Tensor, generator: torch.Generator) -> None:
    """Fill a dense or convolution weight, whose first two axes are its inputs and outputs."""
    bound = math.sqrt(6 / ((weight.shape[0] + weight.shape[1]) * math.prod(weight.shape[2:])))
    weight.detach().uniform_(-bound, bound, generator=generator)


def fold_weights(shape: Sequence[int], generators: Sequence[torch.Generator]) -> nn.Parameter:
    """Glorot weights (folds, *shape)."""
    weights = torch.empty(len(generators), *shape)
    for weight, generator in zip(weights, generators, strict=True):
        glorot_(weight, generator)
    return nn.Parameter(weights)


def initialise_convolutions(module: nn.Module, generator: torch.Generator) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            glorot_(layer.weight, generator)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
