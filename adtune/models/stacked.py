"""Running an ordinary one-fold module for several folds."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call

from adtune.kernels.streams import each_fold
from adtune.models.precision import channels_last, mixed_precision


class Stacked(nn.Module):
    """Copies of one module, whose parameters and buffers get a leading fold axis."""

    def __init__(self, copies: Sequence[nn.Module], *, mixed: bool) -> None:
        super().__init__()
        self.module, self.mixed = copies[0], mixed
        states = [copy.state_dict() for copy in copies]
        learned = dict(self.module.named_parameters())
        for name in states[0]:
            owner, _, attribute = name.rpartition(".")
            stacked = torch.stack([state[name] for state in states])
            value = nn.Parameter(stacked) if name in learned else stacked
            setattr(self.module.get_submodule(owner), attribute, value)

    def forward(self, x: Tensor) -> Tensor:
        """(F, B, ...) to float32 (F, B, ...)."""
        state = {name: value.unbind() for name, value in self.module.state_dict(keep_vars=True).items()}

        def call(fold: int, batch: Tensor) -> Tensor:
            fold_state = {name: values[fold] for name, values in state.items()}
            return functional_call(self.module, fold_state, channels_last(batch), tie_weights=False)

        with mixed_precision(x.device, enabled=self.mixed):
            outputs = each_fold(call, x)
        return torch.stack(outputs).float()
