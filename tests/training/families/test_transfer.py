import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from adtune.errors import InputError, RunError
from adtune.models.backbone import build_backbone, fetch_backbone
from adtune.settings import Architecture, Settings
from adtune.training.data.feeds import BackboneFeed
from adtune.training.ensemble import Ensemble
from adtune.training.trainer import Trainer
from tests.support.gpu_paths import untrained_backbone
from tests.support.volumes import generated

timm = pytest.importorskip("timm")

SHAPE = (32, 36, 4)
RESNET = Architecture(model="transfer", backbone="resnet18.a1_in1k")
PARAMS = {"model": "transfer", "backbone": RESNET.backbone, "dense": "none", "batch_size": 16, "epochs": 1}


@pytest.fixture(scope="module")
def pretrained():
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(f"timm/{RESNET.backbone}", "model.safetensors")
    except OSError:
        pytest.skip("The model hub cannot be reached")
    return fetch_backbone(RESNET)


@pytest.fixture(scope="module")
def data():
    return generated(10, SHAPE, effect=0.9, noise=0.02)


def test_hub_weights_are_trained_ones(pretrained):
    assert np.ptp(pretrained["bn1.running_var"]) > 0.1  # An untrained network's are all 1.


@pytest.mark.parametrize("changes", [{}, {"trained_stages": 1, "augmentation": "flip", "pooling": "average"}])
def test_a_transfer_trial_trains_and_predicts(data, pretrained, changes):
    settings = Settings.from_params(PARAMS | changes)
    trainer = Trainer(data, settings, seed=0, backbone=pretrained)
    (epoch,) = trainer.epochs()
    weights = trainer.weights()
    ensemble = Ensemble(settings, SHAPE, 2, weights)
    held_out = ensemble.probabilities(data.scans[:4])[data.folds[:4], np.arange(4)]
    np.testing.assert_allclose(held_out, epoch.probabilities[:4], atol=0.06)

    first_kernel = next(value for name, value in weights.items() if name.endswith("conv1.weight"))
    np.testing.assert_array_equal(first_kernel, pretrained["conv1.weight"])
    if changes:
        name = "layer4.1.conv2.weight"
        assert not np.array_equal(weights[f"fold0.body.module.{name}"], pretrained[name])
    scan = torch.tensor(data.scans[:1], requires_grad=True)
    ensemble.logits(scan, 0)[0, 0].backward()
    assert scan.grad.abs().sum() > 0


def test_frozen_features_are_computed_once(data, pretrained, monkeypatch):
    slices_seen = []
    features = BackboneFeed.features
    monkeypatch.setattr(
        BackboneFeed, "features", lambda self, x: slices_seen.append(len(x)) or features(self, x)
    )
    for rate in (0.001, 0.01):
        settings = Settings.from_params(PARAMS | {"epochs": 2, "learning_rate": rate})
        list(Trainer(replace(data, key="cohort"), settings, seed=0, backbone=pretrained).epochs())
    # Each trial also passes one scan through, to learn the features' size.
    assert sum(slices_seen) == (10 + 2) * 4


@pytest.mark.parametrize("change", ["scans", "slices", "input"])
def test_cached_features_serve_only_the_trials_that_would_compute_the_same(data, change):
    def probabilities(data, key, **changes):
        settings = Settings.from_params(PARAMS | {"backbone": "resnet10t"} | changes)
        trainer = Trainer(replace(data, key=key), settings, seed=0, backbone=untrained_backbone(settings))
        return next(trainer.epochs()).probabilities

    other, key, changes = {
        "scans": (replace(data, scans=data.scans[::-1].copy()), "second", {}),
        "slices": (data, "first", {"slice_step": 2}),
        "input": (data, "first", {"backbone_input": "unit"}),
    }[change]
    probabilities(data, "first")
    np.testing.assert_array_equal(probabilities(other, key, **changes), probabilities(other, "", **changes))


@pytest.mark.parametrize(
    ("name", "stages"), [("legacy_xception", 5), ("resnet18", 2), ("vit_tiny_patch16_224", 2)]
)
def test_the_two_parts_equal_the_whole_backbone(name, stages, tmp_path):
    model = timm.create_model(name).eval()
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    architecture = Architecture(
        model="transfer", backbone=name, weights=str(tmp_path / "weights.pth"), trained_stages=stages,
        backbone_input="unit",
    )  # fmt: skip
    shape = model.pretrained_cfg["input_size"][1:] if name.startswith("vit") else (79, 95)
    backbone = build_backbone(architecture, shape, fetch_backbone(architecture))
    slices = torch.rand(1, 1, *shape)
    with torch.no_grad():
        expected = model.forward_features(slices.expand(-1, 3, -1, -1))
        torch.testing.assert_close(backbone.trained(backbone.frozen(slices)), expected, atol=1e-4, rtol=1e-3)
    assert backbone.features == expected.numel()


def test_a_backbone_that_cannot_be_cut_can_still_be_frozen_whole():
    architecture = Architecture(model="transfer", backbone="test_vit", pooling="average")
    assert build_backbone(architecture, (32, 32), None).features == 64
    with pytest.raises(InputError, match="cannot be cut before its last 2 stages"):
        build_backbone(replace(architecture, trained_stages=2), (32, 32), None)


def test_weights_that_cannot_be_had_are_an_error(data, tmp_path):
    torch.save({"conv1.weight": torch.zeros(64, 3, 7, 7)}, tmp_path / "partial.pth")
    (tmp_path / "text.safetensors").write_text("not weights")
    for name in ("missing.pth", "partial.pth", "text.safetensors"):
        with pytest.raises(InputError, match=f"could not be read from the file .*{name}"):
            fetch_backbone(replace(RESNET, weights=str(tmp_path / name)))
    with pytest.raises(InputError, match="Did you mean 'resnet18'"):
        fetch_backbone(replace(RESNET, backbone="resnett18"))
    with pytest.raises(RunError, match="pretrained weights"):
        Trainer(data, Settings.from_params(PARAMS), seed=0)


def test_without_timm_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match="pip install timm"):
        fetch_backbone(RESNET)
