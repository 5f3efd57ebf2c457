import numpy as np
import pytest
import torch

from adtune.kernels.reference import warped
from adtune.models.head import dropout
from adtune.settings import Augmentation, Optimisation, Settings
from adtune.training.data.augmentation import random_warps
from adtune.training.data.batches import epoch_batches
from adtune.training.data.fold_data import FoldData
from adtune.training.families import FAMILIES
from adtune.training.optimiser import Optimiser, learning_rate


def uneven_data(seed):
    """Subjects with one to three scans, in classes of unequal size."""
    random = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(30), random.integers(1, 4, 30))
    scans = random.random((len(subjects), 4, 5, 3), dtype=np.float32)
    return FoldData(scans, (subjects < 10).astype(int), subjects, subjects % 5, 2)


def batches_of(data, settings, folds, **options):
    layout = FAMILIES[settings.architecture.model](settings, data.scans.shape[1:]).layout
    return epoch_batches(data, settings, layout, folds, **options)


@pytest.mark.parametrize("seed", range(8))
def test_an_epoch_has_every_training_sample_and_no_other(seed):
    data = uneven_data(seed)
    model, per_scan = [("cnn3d", 1), ("cnn2d", 3)][seed % 2]
    settings = Settings.from_params({"model": model, "batch_size": seed + 1})
    rows = batches_of(data, settings, range(5), seed=seed, epoch=1).rows
    for fold in range(5):
        counts = np.bincount(rows[:, fold].flatten(), minlength=len(data.scans) * per_scan)
        counts = counts.reshape(-1, per_scan)
        assert not counts[data.folds == fold].any()
        assert set(counts[data.folds != fold].flat) <= {1, 2}
    assert not torch.equal(batches_of(data, settings, range(5), seed=seed, epoch=2).rows, rows)


@pytest.mark.parametrize("seed", range(4))
def test_classes_weigh_the_same_and_so_do_their_subjects(seed):
    data = uneven_data(seed)
    weights = data.loss_weights(0)
    by_class, by_subject = np.bincount(data.labels, weights), np.bincount(data.subjects, weights)
    assert by_class[0] == pytest.approx(by_class[1])
    assert by_subject[1:5] == pytest.approx(by_class[1] / 8)
    assert weights[data.folds != 0].mean() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(6))
def test_stratified_batches_hold_the_same_samples_with_each_class_spread_evenly(seed):
    data, model = uneven_data(seed), ("cnn3d", "cnn2d")[seed % 2]
    shuffled, stratified = (
        batches_of(data, Settings.from_params({"model": model, "batches": order}), [1], seed=seed, epoch=1)
        for order in ("shuffled", "stratified")
    )
    assert sorted(stratified.rows.flatten()) == sorted(shuffled.rows.flatten())
    labels = stratified.targets.argmax(-1).flatten().numpy()
    assert np.abs(np.cumsum(labels - labels.mean())).max() <= 1


def test_a_flip_mirrors_left_and_right_or_does_nothing():
    volumes = torch.rand(1, 5, 6, 4).expand(20, -1, -1, -1)
    spec = Augmentation(augmentation="flip")
    warps = random_warps(spec, 20, 3, np.random.default_rng(0), has_left_right=True)
    results = warped(volumes, torch.from_numpy(warps))
    mirrored = [torch.allclose(each, volumes[0].flip(0), atol=1e-5) for each in results]
    unchanged = [torch.allclose(each, volumes[0], atol=1e-5) for each in results]
    assert any(mirrored)
    assert any(unchanged)
    assert sum(mirrored) + sum(unchanged) == 20


def test_warps_keep_to_their_ranges():
    spec = Augmentation(augmentation="zoom+shift+rotation", zoom_range=0.2, shift_range=3)
    warps = random_warps(spec, 500, 3, np.random.default_rng(0), has_left_right=True)
    stretches = np.linalg.svd(warps[..., :3], compute_uv=False)
    np.testing.assert_allclose(stretches[:, 0], stretches[:, 2], rtol=1e-5)
    assert (1 / stretches.max(), 1 / stretches.min()) == pytest.approx((0.8, 1.2), abs=0.01)
    assert np.abs(warps[..., 3]).max() == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently(rate):
    keys = torch.from_numpy(np.random.default_rng(0).integers(2**62, size=(1, 400, 1)))
    result = dropout(torch.ones(1, 400, 300), rate, keys, site=0)[0]
    assert float((result == 0).float().mean()) == pytest.approx(rate, abs=0.01)
    assert float(result.mean()) == pytest.approx(1, abs=0.03)
    for lag in (1, 2, 16):
        assert abs(np.corrcoef(result[:, lag:].flatten(), result[:, :-lag].flatten())[0, 1]) < 0.02


def test_the_papers_schedule():
    spec = Optimisation(schedule="step", epochs=35)
    rates = [learning_rate(spec, epoch) for epoch in (1, 7, 8, 22, 35)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-6, 1e-7])


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_each_fold_is_updated_as_by_its_own_optimiser(name):
    torch.manual_seed(0)
    stacked = [torch.randn(2, 3, 4, requires_grad=True), torch.randn(2, 5, requires_grad=True)]
    alone = [each[1].detach().clone().requires_grad_() for each in stacked]
    ours = Optimiser(stacked, Optimisation(optimiser=name, weight_decay=0.1, gradient_clip=1.0))
    ours.rate.fill_(0.01)
    options = {"lr": 0.01, "weight_decay": 0.1}
    theirs = (
        torch.optim.Adam(alone, **options)
        if name == "adam"
        else torch.optim.SGD(alone, momentum=0.9, **options)
    )
    for _ in range(3):
        ours.step(sum(each.pow(4).sum() for each in stacked))
        theirs.zero_grad()
        sum(each.pow(4).sum() for each in alone).backward()
        torch.nn.utils.clip_grad_norm_(alone, 1.0)
        theirs.step()
    for each, expected in zip(stacked, alone, strict=True):
        torch.testing.assert_close(each[1], expected)
