import numpy as np
import pytest
from scipy.special import softmax

from adtune.evaluation.correction import (
    UNSTEERED_TRIALS,
    bootstrap,
    corrected_difference,
    corrected_score,
    possibly_best,
)
from adtune.metrics import score
from adtune.tuning.sampler import RANDOM_TRIALS
from benchmarks.selection_bias import mean_outcome
from benchmarks.simulated_search import Scenario


def trials_with(skills, labels, seed=0):
    random = np.random.default_rng(seed)
    truth = np.eye(labels.max() + 1)[labels]
    return [softmax(skill * truth + random.normal(size=truth.shape), axis=1) for skill in skills]


def draws_of(labels, trials, metric, **options):
    winner = np.argmax([score(metric, labels, trial) for trial in trials])
    return bootstrap(labels, trials, metric, winner=winner, seed=0, **options)


def test_searches_without_signal_are_corrected_to_chance():
    mean = mean_outcome(Scenario(trials=30), searches=40)
    assert mean.naive > 0.58
    assert mean.bootstrap > mean.corrected
    assert mean.corrected == pytest.approx(0.5, abs=0.02)
    assert mean.balanced_accuracy == pytest.approx(0.5, abs=0.02)
    assert min(mean.covered, mean.balanced_accuracy_covered) >= 0.92


def test_the_trials_taken_as_unsteered_are_drawn_at_random():
    assert UNSTEERED_TRIALS <= RANDOM_TRIALS


@pytest.mark.parametrize("classes", [2, 3])
def test_independent_guesses_are_not_corrected_below_chance(classes):
    labels = np.arange(120) % classes
    draws = [
        draws_of(labels, trials_with([0] * 30, labels, seed), "auc", resamples=200) for seed in range(20)
    ]
    corrected = [corrected_score(each) for each in draws]
    assert np.mean([each.auc for each in corrected]) == pytest.approx(0.5, abs=0.01)
    assert np.mean([each.balanced_accuracy for each in corrected]) == pytest.approx(1 / classes, abs=0.01)


@pytest.mark.parametrize("skills", [[1.5], [0] * 20 + [1.5]])
def test_a_winner_without_rivals_keeps_its_score(skills):
    labels = np.arange(160) % 2
    trials = trials_with(skills, labels)
    corrected = corrected_score(draws_of(labels, trials, "auc"))
    assert corrected.auc == pytest.approx(
        score("auc", labels, trials[-1]), abs=1e-9 if len(skills) == 1 else 0.005
    )


def test_a_perfect_score_on_few_subjects_keeps_an_interval():
    labels = np.arange(10) % 2
    corrected = corrected_score(draws_of(labels, [np.eye(2)[labels]] * 3, "accuracy"))
    assert corrected.balanced_accuracy == corrected.high == 1
    assert corrected.low < 0.8 and corrected.auc_low < 0.8


def test_the_best_of_many_equals_does_not_beat_one_more_of_them():
    labels = np.arange(160) % 2
    *trials, baseline = trials_with([0.7] * 101, labels)
    draws = draws_of(labels, trials, "auc")
    assert draws.full.max() - score("auc", labels, baseline) > 0.05
    difference = corrected_difference(draws, baseline).auc
    assert difference.low < 0 < difference.high
    assert corrected_difference(draws, np.full((160, 2), 0.5)).auc.low > 0


def test_equal_trials_cannot_be_told_apart_and_a_poor_one_can():
    labels = np.arange(160) % 2
    draws = draws_of(labels, trials_with([1.5, 1.5, 0, 1.5, 1.5, 5], labels), "auc")
    assert possibly_best(draws, among=[0, 1, 2, 3, 4]) == [0, 1, 3, 4]


def test_a_correction_never_raises_the_winners_score():
    labels = np.arange(160) % 2
    *others, lopsided = trials_with([1.5] * 6, labels)
    lopsided = softmax(np.log(lopsided) + np.array([9, 0]), axis=1)  # It ranks well, but calls everybody AD.
    corrected = corrected_score(bootstrap(labels, [*others, lopsided], "auc", winner=5, seed=0))
    assert corrected.balanced_accuracy == pytest.approx(0.5)
    assert corrected.auc <= score("auc", labels, lopsided) + 1e-9


def test_a_perfect_score_on_few_subjects_does_not_prove_a_lead():
    labels = np.arange(10) % 2
    draws = draws_of(labels, [np.eye(2)[labels]] * 3, "auc")
    lead = corrected_difference(draws, np.full((10, 2), 0.5))
    corrected = corrected_score(draws)
    assert lead.auc.low == pytest.approx(corrected.auc_low - 0.5)
    assert lead.balanced_accuracy.low == pytest.approx(corrected.low - 0.5)
