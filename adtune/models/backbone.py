"""Pretrained timm backbones: fetching their weights, and cutting them into a frozen and a trained part."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from adtune.errors import InputError, suggestion
from adtune.models.layout import Shape
from adtune.models.stages import split_stages
from adtune.settings import Architecture


@dataclass(frozen=True)
class Backbone:
    frozen: nn.Module  # From slices (B, 1, H, W) in 0 to 1; shared by all folds
    trained: nn.Module  # From the frozen part's output; each fold trains a copy
    features: int


def fetch_backbone(architecture: Architecture) -> dict[str, np.ndarray]:
    """The pretrained weights, from the hub or the named file. There is no fallback to random ones."""
    timm, source = _timm(architecture), architecture.weights
    try:
        if source == "hub":
            model = timm.create_model(architecture.backbone, pretrained=True, num_classes=0)
        else:
            model = timm.create_model(architecture.backbone, num_classes=0)
            stored = timm.models.load_state_dict(str(Path(source).expanduser()), weights_only=True)
            model.load_state_dict(_matching(stored, model))
    except Exception as error:  # timm, the hub client and torch each have their own kinds.
        where = "the hub" if source == "hub" else f"the file {source}"
        raise InputError(
            f"The weights of '{architecture.backbone}' could not be read from {where}: "
            f"{str(error).strip()[:300] or type(error).__name__}. "
            "Set 'weights' to a .safetensors or .pth file of this backbone."
        ) from error
    return {name: value.numpy() for name, value in model.state_dict().items()}


def build_backbone(
    architecture: Architecture, shape: Shape, weights: Mapping[str, np.ndarray] | None
) -> Backbone:
    """Without ``weights`` the parts are only a frame, for a stored model to be loaded into."""
    model = _timm(architecture).create_model(architecture.backbone, num_classes=0).eval()
    if weights is not None:
        model.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    method = "forward" if architecture.pooling == "average" else "forward_features"
    early, trained = split_stages(model, method, architecture.trained_stages)
    colour = _AsColour(model.pretrained_cfg, standardise=architecture.backbone_input == "pretrained")
    frozen = nn.Sequential(colour, early).eval().requires_grad_(False)
    try:
        with torch.no_grad():
            features = trained.eval()(frozen(torch.zeros(1, 1, *shape))).numel()
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"'{architecture.backbone}' cannot take slices of {shape[0]}x{shape[1]}: {error}. "
            "Choose another backbone."
        ) from error
    return Backbone(frozen, trained, features)


class _AsColour(nn.Module):
    """Turns grey slices into the pictures that a backbone expects."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: Mapping[str, Any], *, standardise: bool) -> None:
        super().__init__()
        self.size = config["input_size"][1:] if config.get("fixed_input_size") else None
        mean, deviation = (config["mean"], config["std"]) if standardise else ((0.0,) * 3, (1.0,) * 3)
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32)[:, None, None])
        self.register_buffer("deviation", torch.tensor(deviation, dtype=torch.float32)[:, None, None])

    def forward(self, x: Tensor) -> Tensor:
        if self.size is not None:
            x = functional.interpolate(x, self.size, mode="bilinear")
        return ((x - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)


def _matching(stored: Mapping[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """Leave out the stored classifier. The original Xception file keeps 1x1 kernels as matrices."""
    wanted = model.state_dict()
    return {
        name: value.reshape(wanted[name].shape) if value.dim() == 2 else value
        for name, value in stored.items()
        if name in wanted
    }


def _timm(architecture: Architecture) -> ModuleType:
    try:
        import timm
    except ImportError as error:
        raise InputError("Transfer learning needs timm. Run: pip install timm") from error
    name = architecture.backbone
    if not timm.is_model(name):
        raise InputError(f"timm has no backbone '{name}'. {suggestion(name, timm.list_models())}")
    return timm
