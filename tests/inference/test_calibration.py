import numpy as np
import pytest
from scipy.special import softmax

from adtune.inference.calibration import fit_calibration, without_fold_offsets


@pytest.mark.parametrize("sizes", [(400, 2400), (500, 1500, 3000)])
@pytest.mark.parametrize("confidence", [0.01, 4])
def test_the_true_odds_under_equal_priors_are_recovered(sizes, confidence):
    labels = np.repeat(range(len(sizes)), sizes)
    # With unit noise about these means, the measurement is itself the log odds under equal priors.
    odds = np.eye(len(sizes))[labels] + np.random.default_rng(0).normal(size=(len(labels), len(sizes)))
    outputs = softmax(confidence * (odds + np.log(sizes)), axis=1)
    calibrated = fit_calibration(labels, outputs).apply(outputs)
    assert np.abs(calibrated - softmax(odds, axis=1)).mean() < 0.02


def test_a_few_separable_subjects_give_no_certainty():
    labels = np.repeat([0, 1], 8)
    outputs = np.eye(2)[labels]
    assert 0.85 < fit_calibration(labels, outputs).apply(outputs).max() < 0.95


def test_a_model_below_chance_is_flattened_and_not_reversed():
    labels = np.repeat([0, 1], 20)
    outputs = np.eye(2)[1 - labels] * 0.8 + 0.1
    calibrated = fit_calibration(labels, outputs).apply(outputs)
    assert (calibrated.argmax(axis=1) == outputs.argmax(axis=1)).all()
    np.testing.assert_allclose(calibrated, 0.5, atol=0.02)


def test_constant_outputs_become_even_odds():
    outputs = np.tile([0.9, 0.1], (12, 1))
    np.testing.assert_allclose(fit_calibration(np.arange(12) % 2, outputs).apply(outputs), 0.5, atol=1e-3)


def test_the_folds_offsets_do_not_flatten_the_probabilities():
    labels, folds = np.arange(4000) % 2, np.arange(4000) // 2 % 5
    odds = np.random.default_rng(0).normal(0.5 - labels)  # These log odds are true as they stand.
    shifted = 1 / (1 + np.exp(-np.outer(odds + 2 * (folds - 2), [1, -1])))
    assert fit_calibration(labels, shifted).slope < 0.2
    assert fit_calibration(labels, without_fold_offsets(shifted, folds)).slope == pytest.approx(1, abs=0.1)
