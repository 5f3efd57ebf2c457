import numpy as np
import pytest
from scipy.stats import binomtest

from adtune.cohorts.phantom.generator import Phantom
from adtune.evaluation.filter_comparison import compare_filters, mean_ssim
from adtune.settings import Filter

LABELS = np.arange(100) % 2


def wrong_on(subjects):
    called = LABELS.copy()
    called[subjects] ^= 1
    return np.eye(2)[called]


def test_a_few_subjects_are_noise_and_many_are_not():
    predictions = {
        "box": wrong_on(np.r_[:40]),
        "median": wrong_on(np.r_[:10]),
        "gaussian": wrong_on(np.r_[2:16]),
    }
    comparison = compare_filters("ad_nc", LABELS, predictions)
    assert comparison.ranking == ("median", "gaussian", "box")
    close, *clear = comparison.differences
    assert (close.balanced_accuracy, close.exceeds_noise) == (pytest.approx(0.04), False)
    # With equal classes the test is McNemar's exact one, and Holm leaves the largest p as it is.
    assert close.p == pytest.approx(binomtest(2, 8).pvalue)
    assert [each.exceeds_noise for each in clear] == [True, True]


def test_equal_filters_do_not_differ():
    [difference] = compare_filters("ad_nc", LABELS, {"a": wrong_on([1]), "b": wrong_on([1])}).differences
    assert (difference.balanced_accuracy, difference.p) == (0, 1)


def test_ssim_orders_the_filters_as_the_paper_does():
    phantom = Phantom()
    order = ["gaussian", "modified_gaussian", "median", "box"]
    ssim = mean_ssim([phantom.scan(phantom.subjects(1)[0])], {name: Filter(filter=name) for name in order})
    assert sorted(ssim, key=ssim.get, reverse=True) == order
    assert 0.8 < ssim["box"] < ssim["gaussian"] < 1
