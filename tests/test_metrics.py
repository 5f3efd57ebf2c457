import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from adtune.errors import InputError
from adtune.metrics import METRICS, by_subject, resampled_scores, score


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), classes=st.sampled_from([2, 3]))
def test_resampled_scores_agree_with_scikit_learn_on_repeated_subjects_and_ties(seed, classes):
    random = np.random.default_rng(seed)
    labels = np.arange(18) % classes
    probabilities = random.multinomial(8, np.full(classes, 1 / classes), len(labels)) / 8
    counts = random.integers(0, 4, (len(labels), 1)).astype(np.float32)
    counts[:classes] += 1
    rows = np.repeat(np.arange(len(labels)), counts[:, 0].astype(int))
    actual, predicted = labels[rows], probabilities[rows]
    expected = {
        "auc": np.mean([roc_auc_score(actual == c, predicted[:, c]) for c in range(classes)]),
        "balanced_accuracy": balanced_accuracy_score(actual, predicted.argmax(axis=1)),
        "accuracy": accuracy_score(actual, predicted.argmax(axis=1)),
    }
    for metric in METRICS:
        assert resampled_scores(metric, labels, probabilities, counts)[0] == pytest.approx(expected[metric])


def test_a_missing_class_leaves_the_class_wise_metrics_undefined():
    labels, probabilities = np.array([0, 0]), np.array([[0.9, 0.1], [0.2, 0.8]])
    assert [score(metric, labels, probabilities) for metric in METRICS] == [None, None, 0.5]


def test_probabilities_that_are_not_finite_have_no_score():
    assert score("auc", np.array([0, 1]), np.array([[np.nan, np.nan], [0.2, 0.8]])) is None


def test_an_unknown_metric_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'auc'"):
        score("auroc", np.array([0, 1]), np.eye(2))


def test_a_subjects_scans_are_averaged():
    scans = np.array([[1.0, 0.0], [0.2, 0.8], [0.5, 0.5]])
    np.testing.assert_allclose(by_subject(scans, np.array([1, 0, 1])), [[0.2, 0.8], [0.75, 0.25]])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), classes=st.sampled_from([2, 3]))
def test_out_of_fold_auc_is_the_folds_mean_whatever_their_offsets(seed, classes):
    random = np.random.default_rng(seed)
    labels, folds = np.arange(62) % classes, np.arange(62) // classes % 5
    values = np.eye(classes)[labels] + random.normal(size=(62, classes))
    expected = np.mean(
        [
            roc_auc_score(labels[folds == fold] == c, values[folds == fold, c])
            for fold in range(5)
            for c in range(classes if classes > 2 else 1)
        ]
    )
    shifted = values * random.uniform(0.1, 10, (5, 1))[folds] + random.normal(0, 5, (5, classes))[folds]
    assert score("auc", labels, shifted, folds) == pytest.approx(expected)


def test_a_fold_without_both_classes_is_left_out_of_the_auc():
    labels, folds = np.array([0, 1, 0, 0]), np.array([0, 0, 1, 1])
    probabilities = np.array([[0.6, 0.4], [0.5, 0.5], [0.1, 0.9], [0.2, 0.8]])
    assert score("auc", labels, probabilities, folds) == 1
    assert score("auc", labels, probabilities, labels) is None
