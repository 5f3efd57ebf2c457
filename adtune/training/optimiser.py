"""Updating parameters that have a leading fold axis.

Both rules work element by element, so the folds stay independent. torch's functional forms are used
because its optimiser classes import the compiler, which takes seconds.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from adtune.settings import Optimisation


def learning_rate(spec: Optimisation, epoch: int) -> float:
    """The rate throughout ``epoch``, counted from 1."""
    if spec.schedule == "step":
        return spec.learning_rate * spec.step_factor ** ((epoch - 1) // spec.step_epochs)
    if spec.schedule == "cosine":
        return spec.learning_rate * (1 + math.cos(math.pi * (epoch - 1) / spec.epochs)) / 2
    return spec.learning_rate


class Optimiser:
    def __init__(self, parameters: Sequence[Tensor], spec: Optimisation) -> None:
        self.parameters, self.spec = list(parameters), spec
        device = self.parameters[0].device
        self.rate = torch.zeros((), device=device)  # A tensor, so that a captured step sees it change.
        self.state = {"momentum": [torch.zeros_like(each) for each in self.parameters]}
        if spec.optimiser == "adam":
            self.state["square"] = [torch.zeros_like(each) for each in self.parameters]
            self.state["steps"] = [torch.zeros((), device=device) for _ in self.parameters]

    def step(self, loss: Tensor) -> None:
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, self.parameters)]
        with torch.no_grad():
            if self.spec.gradient_clip:
                _clip(gradients, self.spec.gradient_clip)
            if self.spec.optimiser == "adam":
                self._adam(gradients)
            else:
                self._sgd(gradients)

    def _adam(self, gradients: list[Tensor]) -> None:
        adam(
            self.parameters, gradients, self.state["momentum"], self.state["square"], [], self.state["steps"],
            fused=True, lr=self.rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=self.spec.weight_decay,
            amsgrad=False, maximize=False,
        )  # fmt: skip

    def _sgd(self, gradients: list[Tensor]) -> None:
        sgd(
            self.parameters, gradients, [*self.state["momentum"]],
            fused=True, lr=self.rate, momentum=0.9, weight_decay=self.spec.weight_decay,
            dampening=0.0, nesterov=False, maximize=False,
        )  # fmt: skip


def _clip(gradients: list[Tensor], limit: float) -> None:
    """Shorten each fold's whole gradient to at most ``limit``."""
    rows = [each.view(len(each), -1) for each in gradients]
    norms = torch.stack([row.norm(dim=1) for row in rows]).norm(dim=0)
    factor = (limit / (norms + 1e-6)).clamp_max(1)[:, None]
    for row in rows:
        row.mul_(factor)
