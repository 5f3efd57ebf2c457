import pytest
import torch
from torch.nn import functional

from adtune.models.activation import ELU
from adtune.models.blocks import plain_block
from adtune.models.layout import BlockLayout, block_layouts
from adtune.models.precision import channels_last, mixed_precision
from adtune.settings import KEYS, Architecture


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_elu_is_pytorchs(dtype):
    x = torch.cat([torch.linspace(-20, 20, 999), torch.tensor([0, -1e-4, torch.nan])]).to(dtype)
    x.requires_grad_()
    ours, theirs = ELU()(x), functional.elu(x)
    torch.testing.assert_close(ours, theirs, equal_nan=True)
    gradients = [torch.autograd.grad(y.sum(), x)[0][:-1] for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=0, atol=2 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("block", KEYS["block"].options)
@pytest.mark.parametrize(("model", "shape"), [("cnn2d", (9, 12)), ("cnn3d", (9, 12, 7))])
def test_blocks_give_the_shapes_of_their_layouts(block, model, shape):
    architecture = Architecture(model=model, block=block, feature_maps=2, growth=1.5, depth=2)
    x = torch.rand(2, 1, *shape)
    for layout in block_layouts(architecture, shape):
        x = plain_block(architecture, layout)(x)
        assert x.shape == (2, layout.channels, *layout.shape)
    assert x.shape[1] == 3


@pytest.mark.parametrize("block", KEYS["block"].options)
@pytest.mark.parametrize("shape", [(2, 4, 4), (3, 4, 4), (4, 2, 4), (4, 4, 2)])
def test_mixed_precision_gives_a_thin_volumes_convolution_its_gradient(block, shape):
    torch.manual_seed(0)
    architecture = Architecture(block=block)
    layers = plain_block(architecture, BlockLayout(9, 9, shape, shape)).modules()
    for convolution in (layer for layer in layers if isinstance(layer, torch.nn.Conv3d)):
        x, weight = channels_last(torch.randn(2, 9, *shape)), convolution.weight
        exact = functional.conv3d(x, weight, convolution.bias, convolution.stride, convolution.padding)
        with mixed_precision(x.device, enabled=True):
            mixed = convolution(x)
        expected, actual = (torch.autograd.grad(y.square().sum(), weight)[0] for y in (exact, mixed))
        assert (actual - expected).norm() < 0.02 * expected.norm()


def test_the_fixed_blur_keeps_a_constant_and_removes_the_finest_stripes():
    architecture = Architecture(model="cnn2d", block="blur_fixed", feature_maps=1, depth=1)
    blur = plain_block(architecture, block_layouts(architecture, (8, 8))[0])[-1]
    stripes = 3 + torch.tensor([1.0, -1.0]).repeat(1, 1, 8, 4)
    torch.testing.assert_close(blur(stripes)[..., 1:], torch.full((1, 1, 4, 3), 3.0))
    assert not list(blur.parameters())
