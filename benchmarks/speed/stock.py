"""The papers' network and its training step, as one would write them in plain PyTorch."""

from collections.abc import Callable, Sequence
from math import prod

import torch
from torch import Tensor, nn


def stock_network(
    shape: Sequence[int], maps: int = 9, *, depth: int = 5, dense: Sequence[int] = (100, 30), classes: int = 2
) -> nn.Sequential:
    """Standard blocks (convolution, batch norm, ELU, max pool) and dense layers, for (B, 1, X, Y, Z)."""
    layers: list[nn.Module] = []
    for inputs in [1] + [maps] * (depth - 1):
        layers += [nn.Conv3d(inputs, maps, 3, padding=1), nn.BatchNorm3d(maps), nn.ELU(), nn.MaxPool3d(2)]
    features = maps * prod(size >> depth for size in shape)
    layers.append(nn.Flatten())
    layers += map(nn.Linear, [features, *dense], [*dense, classes])
    return nn.Sequential(*layers)


def stock_step(
    network: nn.Module, *, tuned: bool = False, bfloat16: bool = True
) -> Callable[[Tensor, Tensor], Tensor]:
    """A function that trains ``network`` on a batch of scans and labels with Adam, and returns the loss.

    ``tuned`` adds the channels-last layout and, unless ``bfloat16`` is off, autocast to it.
    """
    layout = torch.channels_last_3d if tuned else torch.contiguous_format
    network.to(memory_format=layout)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, weight_decay=5e-5)

    def step(scans: Tensor, labels: Tensor) -> Tensor:
        optimiser.zero_grad()
        with torch.autocast(scans.device.type, torch.bfloat16, enabled=tuned and bfloat16):
            loss = nn.functional.cross_entropy(network(scans.to(memory_format=layout)), labels)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step
