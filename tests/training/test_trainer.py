import gc
import weakref
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from adtune.errors import RunError
from adtune.gc_control import collection_paused
from adtune.models.network import Network
from adtune.settings import Settings
from adtune.training.ensemble import Ensemble
from adtune.training.fold_group import Diverged
from adtune.training.trainer import Trainer
from tests.support.volumes import generated

SHAPE = (12, 14, 10)
SMALL = {"depth": 2, "feature_maps": 3, "dense": 8, "epochs": 2, "learning_rate": 0.003}
EVERYTHING = {
    "augmentation": "zoom+flip+shift+rotation+intensity",
    "dropout": 0.2,
    "output_dropout": 0.1,
    "label_smoothing": 0.1,
    "gradient_clip": 0.5,
    "emphasis": 1.5,
    "batches": "stratified",
}
FAMILIES = {
    "fused": {},
    "fused, everything on": EVERYTHING | {"normalisation": "image", "weight_averaging": 1},
    "group norm": {"block_norm": "group", "feature_maps": 4, "pooling": "average", "growth": 1.5},
    "residual": {"block": "residual", "block_norm": "instance"},
    "stride 1": {"block": "stride1", "optimiser": "sgd", "output": "sigmoid"},
    "3D blur": {"block": "blur_fixed"},
    "2D": EVERYTHING | {"model": "cnn2d", "depth": 6, "batch_size": 16, "normalisation": "image"},
    "2D blur": {"model": "cnn2d", "block": "blur_learned", "batch_size": 16, "slice_axis": "coronal"},
}


@pytest.fixture(scope="module")
def data():
    return generated(23, SHAPE, effect=0.6)  # The folds differ in size.


def settings_of(**changes):
    return Settings.from_params(SMALL | changes)


def last_epoch(data, settings, *, seed=0, **options):
    return list(Trainer(data, settings, seed=seed, **options).epochs())[-1]


@pytest.mark.parametrize("family", FAMILIES)
def test_stored_weights_repeat_the_out_of_fold_predictions(data, family):
    settings = settings_of(**FAMILIES[family])
    trainer = Trainer(data, settings, seed=0)
    epoch = list(trainer.epochs())[-1]
    ensemble = Ensemble(settings, SHAPE, 2, trainer.weights())
    held_out = ensemble.probabilities(data.scans)[data.folds, np.arange(len(data.scans))]
    # Only PyTorch's own layers train in bfloat16.
    exact = family.startswith(("fused", "group"))
    np.testing.assert_allclose(held_out, epoch.probabilities, atol=1e-5 if exact else 0.03)

    scans = torch.tensor(data.scans[:2], requires_grad=True)
    ensemble.logits(scans, 0)[:, 0].sum().backward()
    assert scans.grad.isfinite().all()
    assert scans.grad.abs().sum() > 0


@pytest.mark.parametrize("changes", [{}, {"model": "cnn2d", "batch_size": 16}])
def test_a_clear_signal_is_learned(data, changes):
    epoch = last_epoch(data, settings_of(epochs=4, normalisation="image", **changes))
    assert (epoch.probabilities.argmax(1) == data.labels).mean() > 0.9


def test_slices_are_counted_beside_scans(data):
    settings = settings_of(model="cnn2d", batch_size=16, slice_start=0.2, slice_stop=0.8, slice_step=2)
    assert last_epoch(data, settings).slice_confusion.sum(1).tolist() == [12 * 3, 11 * 3]


@pytest.mark.parametrize("changes", [{}, {"model": "cnn2d", "batch_size": 16}])
def test_the_seed_decides_the_result_and_threads_do_not(data, changes):
    settings = settings_of(**EVERYTHING, **changes)
    first = last_epoch(data, settings).probabilities
    np.testing.assert_array_equal(last_epoch(data, settings, threads=2).probabilities, first)
    assert not np.allclose(last_epoch(data, settings, seed=1).probabilities, first)


@pytest.mark.parametrize("apart", [{"folds_per_step": 1}, {"folds_per_step": 2}, {"memory": 1}])
def test_folds_trained_together_match_folds_trained_apart(data, apart):
    settings = settings_of(**EVERYTHING)
    together = last_epoch(data, settings, folds_per_step=5)
    trainer = Trainer(data, settings, seed=0, **apart)
    epochs = list(trainer.epochs())
    assert trainer.together == ("memory" not in apart)
    assert [epoch.number for epoch in epochs] == [1, 2]
    np.testing.assert_allclose(epochs[-1].probabilities, together.probabilities, atol=1e-3)
    np.testing.assert_allclose(epochs[-1].losses, together.losses, atol=1e-3)


def test_the_fused_engine_trains_like_the_reference(data):
    settings = settings_of(optimiser="sgd", augmentation="zoom")
    fused, reference = (last_epoch(data, settings, engine=name) for name in ("fused", "torch"))
    np.testing.assert_allclose(fused.probabilities, reference.probabilities, atol=2e-3)


def test_held_out_scans_and_labels_do_not_reach_their_fold(data):
    held_out = data.folds == 0
    changed = replace(
        data,
        scans=np.where(held_out[:, None, None, None], data.scans * 3 + 1, data.scans),
        labels=np.where(held_out, 0, data.labels),
    )
    weights = []
    for each in (data, changed):
        trainer = Trainer(each, settings_of(normalisation="image", **EVERYTHING), seed=0)
        list(trainer.epochs())
        weights.append(trainer.weights())
    for name, value in weights[0].items():
        if name.startswith("fold0."):
            np.testing.assert_array_equal(weights[1][name], value)
    for name in ("input.centre", "input.scale", "input.emphasis"):
        np.testing.assert_array_equal(weights[0][name][0], weights[1][name][0])
    assert not np.array_equal(weights[0]["fold1.body.0.weight"], weights[1]["fold1.body.0.weight"])


def test_a_snapshot_of_folds_that_were_grouped_otherwise_is_passed_over(data):
    settings = settings_of(model="cnn2d", batch_size=16)
    as_on_a_gpu = Trainer(data, settings, seed=0, folds_per_step=5)
    next(as_on_a_gpu.epochs())
    resumed = Trainer(data, settings, seed=0)
    resumed.restore(as_on_a_gpu.snapshot())
    assert next(resumed.epochs()).number == 1


@pytest.mark.parametrize("changes", [{}, {"model": "cnn2d", "batch_size": 16}])
def test_a_restored_trial_continues_exactly(data, changes):
    settings = settings_of(epochs=3, weight_averaging=1, **EVERYTHING, **changes)
    whole = Trainer(data, settings, seed=0)
    epochs = whole.epochs()
    next(epochs)
    resumed = Trainer(data, settings, seed=0)
    resumed.restore(whole.snapshot())
    for expected, actual in zip(epochs, resumed.epochs(), strict=True):
        assert actual.number == expected.number
        np.testing.assert_array_equal(actual.probabilities, expected.probabilities)


def test_averaged_weights_are_the_mean_of_the_last_epochs(data):
    plain = Trainer(data, settings_of(epochs=4), seed=0)
    history = [plain.weights()["fold2.head.weights.0"].copy() for _ in plain.epochs()]
    averaged = Trainer(data, settings_of(epochs=4, weight_averaging=0.5), seed=0)
    list(averaged.epochs())
    np.testing.assert_allclose(averaged.weights()["fold2.head.weights.0"], np.mean(history[2:], 0), atol=1e-6)


def test_divergence_is_reported(data):
    with pytest.raises(Diverged, match="diverged in epoch"):
        last_epoch(data, settings_of(optimiser="sgd", learning_rate=1000, dense="64-64-64"))


def test_sequential_folds_continue_from_the_last_finished_one(data):
    settings = settings_of(**EVERYTHING)
    whole, resumed = (Trainer(data, settings, seed=0, memory=1) for _ in range(2))
    assert list(islice(whole.fold_epochs(), 3)) == [(0, 1), (0, 2), (1, 1)]
    resumed.restore(whole.snapshot())
    assert list(resumed.fold_epochs()) == [(fold, epoch) for fold in range(1, 5) for epoch in (1, 2)]
    for expected, actual in zip(whole.epochs(), resumed.epochs(), strict=True):
        np.testing.assert_array_equal(actual.probabilities, expected.probabilities)
    np.testing.assert_equal(resumed.weights(), whole.weights())


@pytest.mark.parametrize("memory", [None, 1])
def test_the_number_of_folds_is_the_datas(memory):
    data, settings = generated(12, SHAPE, folds=3), settings_of()
    trainer = Trainer(data, settings, seed=0, memory=memory)
    assert list(trainer.epochs())[-1].losses.shape == (3,)
    assert Ensemble(settings, SHAPE, 2, trainer.weights()).probabilities(data.scans[:1]).shape == (3, 1, 2)


@pytest.fixture
def torch_settings(monkeypatch):
    """Reads the settings that a trainer changes, after giving them values that it does not use."""
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    yield lambda: (torch.get_num_threads(), torch.backends.cudnn.deterministic)
    torch.set_num_threads(threads)


@pytest.mark.parametrize("changes", [{}, {"model": "cnn2d", "batch_size": 16}])
def test_closing_puts_torchs_settings_back(data, changes, torch_settings):
    trainer = Trainer(data, settings_of(**changes), seed=0)
    assert torch_settings() == (1, True)
    trainer.threads = 2
    next(trainer.epochs())
    trainer.close()
    assert torch_settings() == (3, False)


def test_a_trainer_that_cannot_be_made_puts_torchs_settings_back(data, torch_settings):
    with pytest.raises(RunError, match="pretrained weights"):
        Trainer(data, settings_of(model="transfer"), seed=0)
    assert torch_settings() == (3, False)


@pytest.mark.parametrize("memory", [None, 1])
def test_a_closed_trial_lets_go_of_its_networks_and_scans_without_a_collection(data, memory):
    own = replace(data, key="own", scans=data.scans.copy())
    scans = weakref.ref(own.scans)
    with collection_paused():
        before = networks_alive()
        trainer = Trainer(own, settings_of(), seed=0, memory=memory)
        next(trainer.fold_epochs() if memory else trainer.epochs())
        assert networks_alive() == before + 1
        trainer.close()
        assert networks_alive() == before
        del own, trainer
        assert scans() is None


def networks_alive():
    return sum(type(each) is Network for each in gc.get_objects())
