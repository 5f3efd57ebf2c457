import numpy as np
import pytest

from adtune.evaluation.intervals import paired_difference, recall_interval, scores_of
from adtune.evaluation.results import Estimate, Scores
from tests.support.interval_coverage import coverage

LABELS = np.repeat([0, 1], 10)
PERFECT = np.eye(2)[LABELS]


def test_one_class_gets_the_clopper_pearson_interval():
    interval = recall_interval(np.array([0.8]), np.array([10]))
    assert (interval.low, interval.high) == pytest.approx((0.4439, 0.9748), abs=1e-4)


def test_a_perfect_score_on_20_subjects_leaves_doubt():
    scores = scores_of(LABELS, PERFECT)
    for estimate in (scores.balanced_accuracy, scores.auc):
        assert estimate.value == estimate.high == 1
        assert 0.7 < estimate.low < 0.85


def test_two_perfect_models_are_not_shown_to_be_equal():
    difference = paired_difference(LABELS, PERFECT, PERFECT).balanced_accuracy
    assert difference.low < -0.1 < 0.1 < difference.high


def test_chance_is_known_exactly():
    exact = Estimate(0.5, 0.5, 0.5)
    assert scores_of(LABELS, np.full((20, 2), 0.5)) == Scores(exact, exact)


def test_a_missing_class_leaves_scores_and_differences_undefined():
    assert scores_of(LABELS[:10], PERFECT[:10]) == Scores(None, None)
    assert paired_difference(LABELS[:10], PERFECT[:10], PERFECT[:10]) == Scores(None, None)


@pytest.mark.parametrize("auc", [0.5, 0.95])
def test_intervals_for_20_subjects_hold_the_truth(auc):
    assert coverage((10, 10), auc, draws=300).min() >= 0.92
