"""The pool-first block against PyTorch's own convolution, normalisation, ELU and pool, in float64."""

import numpy as np
import pytest
import torch
from torch import nn

from adtune.kernels.engine import choose_engine
from adtune.models.fused import FusedBlock
from adtune.models.layout import BlockLayout, norm_groups


def plain_block(block, fold, norm):
    channels, channels_in = block.weight.shape[1:3]
    plain = nn.Sequential(
        nn.Conv3d(channels_in, channels, 3, padding=1, bias=False),
        nn.BatchNorm3d(channels) if norm == "batch" else nn.GroupNorm(norm_groups(norm, channels), channels),
        nn.ELU(),
        nn.MaxPool3d(2),
    ).double()
    for theirs, ours in zip(plain.parameters(), block.parameters(), strict=True):
        theirs.data.copy_(ours[fold])
    return plain


def assert_near(actual, expected, tolerance=2e-4):
    assert (actual.double() - expected).norm() <= tolerance * expected.norm() + 1e-6


@pytest.mark.parametrize("engine", ["torch", "fused"])
@pytest.mark.parametrize("seed", range(12))
def test_values_gradients_and_running_statistics(engine, seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    norm = ["batch", "batch", "group", "instance"][seed % 4]
    folds, batch, channels_in, channels = (int(random.integers(1, top)) for top in (4, 4, 7, 13))
    shape = tuple(random.integers(3, 12, 3).tolist())
    generators = [torch.Generator().manual_seed(fold) for fold in range(folds)]
    layout = BlockLayout(channels_in, channels, shape, ())
    block = FusedBlock(layout, norm, choose_engine(engine, torch.device("cpu")), generators)
    block.gamma.data.normal_()  # About half of the scales are negative.
    block.beta.data.normal_()
    x = torch.randn(folds, batch, channels_in, *shape)
    flat = seed % 3 == 0
    if flat:
        x[..., : shape[2] // 2] = 3.0
    # Among tied maxima any one may take the gradient, which only the weights' gradient is blind to.
    x.requires_grad_(not flat)

    y = block(x)
    upstream = torch.randn(y.shape)
    y.backward(upstream)
    with torch.no_grad():
        scored = block.eval()(x)

    for fold in range(folds):
        plain = plain_block(block, fold, norm)
        precise = x[fold].detach().double().requires_grad_()
        expected = plain(precise)
        expected.backward(upstream[fold].double())
        assert_near(y[fold], expected)
        for ours, theirs in zip(block.parameters(), plain.parameters(), strict=True):
            assert_near(ours.grad[fold], theirs.grad, 1e-3)
        if not flat:
            assert_near(x.grad[fold], precise.grad, 1e-3)
        if norm == "batch":
            assert_near(block.running_mean[fold], plain[1].running_mean)
            assert_near(block.running_var[fold], plain[1].running_var)
        assert_near(scored[fold], plain.eval()(precise))
