from dataclasses import replace

import numpy as np
import pytest

from adtune.evaluation.baselines import (
    MAX_FEATURES,
    BaselineInputs,
    coarse_voxels,
    cross_validate,
    voxel_products,
)
from adtune.metrics import score

SUBJECTS = 120
FOLDS = np.arange(SUBJECTS) % 5


def inputs_with(signal, labels):
    """Subjects whose labels show in just one kind of inputs."""
    random = np.random.default_rng(0)
    voxels = 100 + random.normal(size=(SUBJECTS, 200)).astype(np.float32)
    voxels[:, :60] += (signal == "voxels") * np.repeat(np.eye(3)[labels], 20, axis=1)
    ages = random.normal(70, 3, SUBJECTS) + (signal == "age_sex") * 15 * labels
    ages[::17] = np.nan
    sites = labels if signal == "site" else random.integers(0, 3, SUBJECTS)
    sexes = random.choice(["F", "M", ""], SUBJECTS)
    return BaselineInputs(ages, sexes, sites.astype(str), voxel_products(voxels, np.arange(SUBJECTS)))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("signal", ["age_sex", "site", "voxels"])
def test_each_baseline_finds_its_own_signal_and_no_other(signal, classes):
    labels = np.arange(SUBJECTS) % classes
    predictions = cross_validate(inputs_with(signal, labels), labels, FOLDS)
    aucs = {name: score("auc", labels, each) for name, each in predictions.items()}
    assert aucs.pop(signal) > 0.8
    assert aucs["chance"] == 0.5
    assert len(aucs) == 3 and max(aucs.values()) < 0.65


def test_a_folds_own_labels_do_not_reach_its_predictions():
    labels = np.arange(SUBJECTS) % 2
    inputs = inputs_with("voxels", labels)
    honest = cross_validate(inputs, labels, FOLDS)
    changed = cross_validate(inputs, np.where(FOLDS == 0, 1 - labels, labels), FOLDS)
    for name in honest:
        np.testing.assert_array_equal(honest[name][FOLDS == 0], changed[name][FOLDS == 0])


def test_baselines_without_evidence_are_left_out():
    labels = np.arange(SUBJECTS) % 2
    unknown = {
        "ages": np.full(SUBJECTS, np.nan),
        "sexes": np.full(SUBJECTS, ""),
        "sites": np.full(SUBJECTS, "A"),
    }
    inputs = replace(inputs_with("voxels", labels), **unknown)
    assert list(cross_validate(inputs, labels, FOLDS)) == ["chance", "voxels"]


def test_large_scans_are_averaged_in_cubes():
    volume = np.random.default_rng(0).random((79, 95, 69), np.float32)
    coarse = coarse_voxels(volume)
    assert len(coarse) <= MAX_FEATURES
    assert coarse[1] == pytest.approx(volume[:3, :3, 3:6].mean())


def test_a_subjects_scans_are_averaged():
    rows = np.array([[1, 1], [2, 0], [4, 2]], np.float32)
    assert voxel_products(rows, np.array([0, 1, 1])).tolist() == [[0, 0], [0, 4]]
