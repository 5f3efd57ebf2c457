from dataclasses import replace

import numpy as np
import pytest

from adtune.settings import Input
from adtune.training.data.normalisation import fit_normalisation
from tests.support.volumes import generated

SHAPE = (20, 24, 18)
SPOT, ELSEWHERE = (6, 8, 9), (10, 19, 9)


def fitted(data, **spec):
    return fit_normalisation(data.statistics, Input(**spec))


@pytest.mark.parametrize("kind", ["scalar", "image"])
def test_training_scans_are_standardised(kind):
    data = generated(23, SHAPE)
    data = replace(data, scans=data.scans * 5 + 100)
    normalisation = fitted(data, normalisation=kind)
    standardised = (data.scans[data.folds != 3] - normalisation.centre[3].numpy()) * float(
        normalisation.scale[3]
    )
    assert standardised.mean() == pytest.approx(0, abs=1e-4)
    assert np.square(standardised).mean() == pytest.approx(1, abs=1e-3)
    assert normalisation.emphasis is None


@pytest.mark.parametrize("classes", [2, 3])
def test_emphasis_falls_where_the_classes_differ_and_sharpens_with_its_power(classes):
    data = generated(60, SHAPE, classes=classes)
    mild, sharp = (fitted(data, emphasis=power).emphasis[0] for power in (1, 3))
    assert 5 < mild[SPOT] / mild[ELSEWHERE] < sharp[SPOT] / sharp[ELSEWHERE]
    assert float(sharp.square().mean()) == pytest.approx(1, abs=1e-4)


def test_emphasis_does_not_depend_on_the_scans_units():
    data = generated(30, SHAPE)
    other = replace(data, scans=data.scans * 1000 + 7)
    np.testing.assert_allclose(
        fitted(other, emphasis=2).emphasis, fitted(data, emphasis=2).emphasis, atol=1e-3
    )


@pytest.mark.parametrize("level", [0, 1])
def test_scans_that_are_all_alike_get_an_even_emphasis(level):
    data = generated(10, SHAPE)
    emphasis = fitted(replace(data, scans=np.full_like(data.scans, level)), emphasis=4).emphasis
    np.testing.assert_allclose(emphasis, 1, atol=1e-4)


def test_a_class_that_a_fold_never_trains_on_is_passed_over():
    data = generated(20, SHAPE)
    labels = np.where(np.arange(20) == 0, 2, data.labels)
    assert fitted(replace(data, labels=labels, classes=3), emphasis=2).emphasis.isfinite().all()
