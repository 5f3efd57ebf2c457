import numpy as np
import pytest

from adtune.metrics import score
from adtune.reporting.winner_figures import mean_roc, reliability


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.1, 0.9), (0.2, 0.3, 0.5)])
def test_probabilities_that_are_true_for_equal_classes_lie_on_the_diagonal_whatever_the_shares(shares):
    chance, classes = np.random.default_rng(0), np.arange(len(shares))
    labels = chance.choice(classes, 40_000, p=shares)
    likelihoods = np.exp(-0.5 * (chance.normal(labels)[:, None] - classes) ** 2)
    true = likelihoods / likelihoods.sum(axis=1, keepdims=True)
    positives = [0] if len(shares) == 2 else list(classes)

    np.testing.assert_allclose(*reliability(labels, true, positives), atol=0.02)
    too_sure = true**3 / (true**3).sum(axis=1, keepdims=True)
    assert np.abs(np.subtract(*reliability(labels, too_sure, positives))).max() > 0.1


def test_a_model_that_always_says_the_same_has_one_point():
    predicted, observed = reliability(np.array([0, 1, 1, 1]), np.full((4, 2), 0.5), [0])
    assert [*predicted, *observed] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("seed", range(5))
def test_the_area_under_the_drawn_roc_is_the_reported_auc(seed):
    labels, folds = np.arange(47) % 2, np.arange(47) // 2 % 5
    values = np.random.default_rng(seed).normal(3 * folds - labels).round()
    false, true = mean_roc(labels == 0, values, folds)
    assert np.trapezoid(true, false) == pytest.approx(score("auc", labels, np.outer(values, [1, -1]), folds))
