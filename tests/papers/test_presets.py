"""The shipped paper spaces against layers, shapes and counts worked out from the papers' text."""

import numpy as np
import pytest
import timm
import torch

from adtune.kernels import reference
from adtune.models.backbone import build_backbone
from adtune.settings import Settings
from adtune.tasks import TASKS
from adtune.training.ensemble import Ensemble
from adtune.training.families import FAMILIES
from adtune.training.trainer import Trainer
from adtune.tuning.search.sampler import Sampler
from adtune.tuning.space.files import load_space
from tests.support.volumes import generated

GRID = (79, 95, 69)
HALVED = [(39, 47, 34), (19, 23, 17), (9, 11, 8), (4, 5, 4), (2, 2, 2)]
HALVED_2D = [(40, 48), (20, 24), (10, 12), (5, 6), (3, 3), (2, 2), (1, 1), (1, 1), (1, 1)]
EXIT_FLOW = 6_788_384  # Chollet 2017, figure 5: one residual block and two separable convolutions


def blocks(widths, shapes):
    return [(width, *shape) for width, shape in zip(widths, shapes, strict=False)]


# A count is convolutions + batch norms + dense layers. A bias just before a batch norm would cancel.
PRESETS = {
    ("paper-filters", "ad_nc"): (blocks([6] * 5, HALVED), (162 + 4 * 972) + 60 + (4900 + 3030 + 62)),
    ("paper-filters", "ad_mci"): (blocks([8] * 5, HALVED), (216 + 4 * 1728) + 80 + (6500 + 3030 + 62)),
    ("paper-filters", "mci_nc"): (blocks([9] * 5, HALVED), (243 + 4 * 2187) + 90 + (7300 + 3030 + 62)),
    ("paper-filters", "ad_mci_nc"): (
        blocks([11] * 5, HALVED),
        (297 + 4 * 3267) + 110 + (44500 + 150300 + 903),
    ),
    ("paper-3d", "ad_nc"): (blocks([4] * 5, HALVED), (108 + 4 * 432) + 40 + (3300 + 1010 + 22)),
    ("paper-3d", "mci_nc"): (blocks([4] * 5, HALVED), (108 + 4 * 432) + 40 + (3300 + 1010 + 22)),
    ("paper-3d", "ad_mci_nc"): (blocks([6] * 5, HALVED), (162 + 4 * 972) + 60 + (4900 + 5050 + 153)),
    ("paper-3d", "ad_mci"): (
        blocks([5] * 3, [(78, 94, 68), (77, 93, 67), (76, 92, 66)]),
        (140 + 2 * 680) + 30 + (230_736_100 + 1010 + 22),
    ),
    ("paper-2d", "ad_nc"): (
        blocks([64] * 3 + [96] * 3 + [128], HALVED_2D),
        (576 + 2 * 36864 + 55296 + 2 * 82944 + 110592)
        + (3 * 16448 + 3 * 36960 + 65664)  # The learned blurs
        + 1216
        + (38700 + 30100 + 202),
    ),
    ("paper-2d", "mci_nc"): (
        blocks([32] * 3 + [64] * 3 + [96] * 3, HALVED_2D),
        (288 + 2 * 9216 + 18432 + 2 * 36864 + 55296 + 2 * 82944) + 1152 + (9700 + 5050 + 102),
    ),
    ("paper-2d", "ad_mci"): ([(2048, 3, 3)], EXIT_FLOW + (4_718_848 + 257)),
    ("paper-2d", "ad_mci_nc"): ([(2048, 3, 3)], EXIT_FLOW + (4_718_848 + 771)),
}


def preset(space, task, **overrides):
    params = Sampler(load_space(space, task, overrides), seed=0, trials=4).ask()
    return Settings.from_params(params)


@pytest.mark.parametrize(("space", "task"), PRESETS)
def test_shapes_and_parameter_counts(space, task):
    settings, classes = preset(space, task), len(TASKS[task].classes)
    family = FAMILIES[settings.architecture.model](settings, GRID)
    samples, shape = family.layout.count, family.layout.shape
    with torch.device("meta"):
        x, backbone = torch.empty(1, 2, 1, *shape), None
        if settings.architecture.model == "transfer":
            backbone = build_backbone(settings.architecture, shape, None)
            x = backbone.frozen(x[0])[None]
        network = family.network(classes, [0], reference)
        shapes = []
        for block in [network.body] if backbone else getattr(network.body, "module", network.body):
            block.register_forward_hook(lambda _, __, y: shapes.append(y.shape[-len(shape) - 1 :]))
        assert network(x).shape == (1, 2, classes)
    assert samples == (69 if space == "paper-2d" else 1)
    assert (shapes, sum(each.numel() for each in network.parameters())) == PRESETS[space, task]


@pytest.mark.parametrize(
    ("space", "task", "layers"),
    [
        ("paper-3d", "ad_mci", ["Conv3d", "MaxPool3d", "ELU", "BatchNorm3d"]),
        ("paper-2d", "mci_nc", ["Conv2d", "BatchNorm2d", "MaxPool2d", "ELU"]),
        ("paper-2d", "ad_nc", ["Conv2d", "BatchNorm2d", "ELU", "_DensePool", "_LearnedBlur"]),
    ],
)
def test_the_order_of_layers(space, task, layers):
    """ELU and a max pool commute, so they may stand in either order."""
    settings = preset(space, task)
    network = FAMILIES[settings.architecture.model](settings, (8, 8, 8)).network(2, [0], reference)
    assert [type(layer).__name__ for layer in network.body.module[0]] == layers


@pytest.mark.parametrize(("space", "task"), PRESETS)
def test_each_preset_trains_and_predicts(space, task):
    settings, classes = preset(space, task, epochs=1), len(TASKS[task].classes)
    stride1 = settings.architecture.block == "stride1"
    shape = (32, 32, 4) if space == "paper-2d" else (8, 8, 8) if stride1 else (32, 32, 32)
    backbone = None
    if settings.architecture.model == "transfer":
        torch.manual_seed(0)
        model = timm.create_model(settings.architecture.backbone, num_classes=0)
        # With untrained statistics, the features would fade to nothing on their way through.
        torch.optim.swa_utils.update_bn([torch.rand(4, 3, 32, 32)], model)
        backbone = {name: value.numpy() for name, value in model.state_dict().items()}
    data = generated(2 * classes, shape, classes=classes)  # Two folds
    trainer = Trainer(data, settings, seed=0, backbone=backbone)
    before = trainer.weights()["fold0.head.biases.1"].copy()
    list(trainer.epochs())
    assert not np.array_equal(trainer.weights()["fold0.head.biases.1"], before)
    probabilities = Ensemble(settings, shape, classes, trainer.weights()).probabilities(data.scans[:1])
    assert probabilities.shape == (2, 1, classes)
    np.testing.assert_allclose(probabilities.sum(-1), 1, atol=1e-5)
