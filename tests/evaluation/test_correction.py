import numpy as np
import pytest
from scipy.special import softmax

from adtune.evaluation.correction import bootstrap, corrected_difference, corrected_score, possibly_best
from adtune.metrics import score
from tests.support.selection_errors import outcomes
from tests.support.simulated_search import Scenario


def trials_with(skills, labels, seed=0):
    random = np.random.default_rng(seed)
    truth = np.eye(labels.max() + 1)[labels]
    return [softmax(skill * truth + random.normal(size=truth.shape), axis=1) for skill in skills]


def folds_of(labels):
    return np.arange(len(labels)) // (labels.max() + 1) % 5


def draws_of(labels, trials, metric, **options):
    winner = np.argmax([score(metric, labels, trial, folds_of(labels)) for trial in trials])
    return bootstrap(labels, folds_of(labels), trials, metric, winner=winner, seed=0, **options)


def test_the_score_is_that_of_the_published_algorithm():
    labels = np.arange(100) % 2
    folds, trials = folds_of(labels), trials_with([0, 0, 0, 0, 0.5, 0.6, 0.7, 0.7], labels)

    def auc(trial, rows):
        groups = [rows[folds[rows] == fold] for fold in range(5)]
        pairs = [np.subtract.outer(*(trial[own[labels[own] == c], 0] for c in (0, 1))) for own in groups]
        return np.mean([np.mean(each > 0) for each in pairs if each.size])

    random, held_out = np.random.default_rng(1), []
    for drawn in random.integers(0, 100, (600, 100)):
        winner = max(trials, key=lambda trial, drawn=drawn: auc(trial, drawn))
        held_out.append(auc(winner, np.setdiff1d(np.arange(100), drawn)))
    corrected = corrected_score(draws_of(labels, trials, "auc"))
    assert corrected.auc == pytest.approx(np.mean(held_out), abs=0.012)
    assert (corrected.auc_low, corrected.auc_high) == pytest.approx(
        np.quantile(held_out, [0.025, 0.975]), abs=0.04
    )


@pytest.mark.parametrize("workers", [1, 16])
def test_searches_with_signal_are_corrected_to_the_truth(workers):
    found = outcomes(Scenario(trials=24, effect=1.5, workers=workers), searches=30)
    assert found.naive_error.mean() - found.error.mean() > 0.015
    assert found.error.mean() == pytest.approx(0, abs=0.02)
    assert found.covered.mean() >= 0.9


def test_the_score_does_not_depend_on_which_trials_came_first():
    labels = np.arange(160) % 2
    trials = trials_with([0] * 4 + [0.6] * 20, labels)
    first, last = (corrected_score(draws_of(labels, each, "auc")) for each in (trials, trials[::-1]))
    assert first.auc == pytest.approx(last.auc, abs=1e-3)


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
        score("auc", labels, trials[-1], folds_of(labels)), abs=1e-9 if len(skills) == 1 else 0.005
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
    assert draws.full.max() - score("auc", labels, baseline, draws.folds) > 0.05
    difference = corrected_difference(draws, baseline).auc
    assert difference.low < 0 < difference.high
    assert corrected_difference(draws, np.full((160, 2), 0.5)).auc.low > 0


def test_equal_trials_cannot_be_told_apart_and_a_poor_one_can():
    labels = np.arange(160) % 2
    draws = draws_of(labels, trials_with([1.5, 1.5, 0, 1.5, 1.5, 5], labels), "auc")
    assert possibly_best(draws, among=[0, 1, 2, 3, 4]) == [0, 1, 3, 4]


def test_a_perfect_score_on_few_subjects_does_not_prove_a_lead():
    labels = np.arange(10) % 2
    draws = draws_of(labels, [np.eye(2)[labels]] * 3, "auc")
    lead = corrected_difference(draws, np.full((10, 2), 0.5))
    corrected = corrected_score(draws)
    assert lead.auc.low == pytest.approx(corrected.auc_low - 0.5)
    assert lead.balanced_accuracy.low == pytest.approx(corrected.low - 0.5)
