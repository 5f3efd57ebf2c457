"""The dense layers, for several folds at once."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from adtune.models.initialisation import fold_weights
from adtune.models.layout import dense_sizes
from adtune.settings import Architecture

DROPOUT_SITES = 3

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": functional.relu,
    "elu": functional.elu,
}
_ODD_MULTIPLIERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


class Head(nn.Module):
    def __init__(
        self, architecture: Architecture, features: int, classes: int, generators: Sequence[torch.Generator]
    ) -> None:
        super().__init__()
        self.architecture = architecture
        sizes = dense_sizes(architecture, features, classes)
        self.weights = nn.ParameterList(fold_weights(pair, generators) for pair in pairwise(sizes))
        self.biases = nn.ParameterList(torch.zeros(len(generators), 1, size) for size in sizes[1:])
        if architecture.output_start == "zero":
            # A few hundred subjects cannot train away the noise that a random read-out adds.
            nn.init.zeros_(self.weights[-1])

    def forward(self, x: Tensor, keys: Tensor | None) -> Tensor:
        """(F, B, features) to logits (F, B, classes). Random ``keys`` (F, B, sites) turn dropout on."""
        architecture = self.architecture
        *hidden, (last_weight, last_bias) = zip(self.weights, self.biases, strict=True)
        x = dropout(x, architecture.dropout, keys, site=0)
        for weight, bias in hidden:
            x = _ACTIVATIONS[architecture.dense_activation](_dense(x, weight, bias))
        x = dropout(x, architecture.output_dropout, keys, site=1)
        x = dropout(_dense(x, last_weight, last_bias), architecture.logit_dropout, keys, site=2)
        # The softmax of (z, 0) is the sigmoid of z.
        return functional.pad(x, (0, 1)) if architecture.output == "sigmoid" else x


def _dense(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On a GPU, many features are summed in pieces, because cuBLAS would go through them one by one."""
    _, batch, features = x.shape
    most = min(features // max(128, 4 * batch), 1024)
    if not x.is_cuda or most < 4:
        return torch.baddbmm(bias, x, weight)
    pieces = max(count for count in range(1, most + 1) if features % count == 0)
    products = x.unflatten(2, (pieces, -1)).transpose(1, 2) @ weight.unflatten(1, (pieces, -1))
    return products.sum(1) + bias


def dropout(x: Tensor, rate: float, keys: Tensor | None, *, site: int) -> Tensor:
    """Dropout whose mask is a hash of each sample's key.

    Unlike a generator's, these masks are the same on every device and for any grouping of folds.
    """
    if keys is None or rate == 0:
        return x
    first, second = _ODD_MULTIPLIERS
    bits = (keys[..., site, None] + torch.arange(x.shape[-1], device=x.device)) * first
    bits = (bits ^ (bits >> 32)) * second
    return x * (bits >= int(rate * 2**64) - 2**63) / (1 - rate)
