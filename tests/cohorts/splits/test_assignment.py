import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adtune.cohorts.phantom.generator import PAPERS_COUNTS, Phantom
from adtune.cohorts.records import LabelledScan, task_cohort
from adtune.cohorts.splits.assignment import SplitRule, assign_folds, draw_test_set
from adtune.errors import InputError
from adtune.tasks import TASKS

SCANS = [
    LabelledScan(s.subject, s.diagnosis, "", s.age, s.sex, s.site, "", "")
    for s in Phantom().subjects(PAPERS_COUNTS)
]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(5, 23), min_size=2, max_size=3), st.integers(0, 99))
def test_folds_share_every_class_evenly(counts, seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(range(len(counts)), counts))
    ages = np.where(random.random(len(labels)) < 0.3, np.nan, random.normal(70, 5, len(labels)))
    traits = (ages, random.choice(["F", "M", ""], len(labels)), [""] * len(labels))
    folds = assign_folds(labels, *traits, seed=seed)
    assert np.array_equal(folds, assign_folds(labels, *traits, seed=seed))
    for members in (folds, *(folds[labels == label] for label in set(labels))):
        assert np.ptp(np.bincount(members, minlength=5)) <= 1


def test_folds_are_alike_in_age_sex_and_site_and_differ_by_seed():
    cohort = task_cohort(SCANS, TASKS["ad_nc"])
    folds, other = (
        assign_folds(cohort.labels, cohort.ages, cohort.sexes, cohort.sites, seed=s) for s in (0, 1)
    )
    assert np.mean(folds == other) < 0.35
    # Random folds of this size differ by about 2.5 years, and by 0.18 in a share.
    for trait, limit in ((cohort.ages, 1.0), (cohort.sexes == "F", 0.08), (cohort.sites == "A", 0.08)):
        assert np.ptp([trait[folds == fold].mean() for fold in range(5)]) < limit


def test_a_class_too_small_for_the_folds_is_refused():
    with pytest.raises(InputError, match=r"at least 5 subjects.*have 9, 4"):
        assign_folds([0] * 9 + [1] * 4, [np.nan] * 13, [""] * 13, [""] * 13, seed=0)


def test_the_papers_split():
    sides = draw_test_set(SCANS, {}, SplitRule(cv_per_class=90))
    sealed = [scan.diagnosis for scan in SCANS if sides[scan.subject] == "test"]
    assert [sealed.count(name) for name in ("NC", "MCI", "AD")] == [12, 7, 4]
    with pytest.raises(InputError, match="AD has only 94"):
        draw_test_set(SCANS, {}, SplitRule(cv_per_class=95))


def test_a_growing_cohort_keeps_its_sides_and_its_fraction():
    sides = {}
    for seed, size in enumerate((20, 21, 100, 293)):
        grown = draw_test_set(SCANS[:size], sides, SplitRule(seed=seed))
        assert sides.items() <= grown.items()
        sides = grown
    assert list(sides.values()).count("test") == 19 + 19 + 20


def test_a_converter_counts_once_a_task_by_their_first_fitting_visit():
    visits = [("a", "NC"), ("a", "MCI"), ("a", "MCI"), ("a", "AD"), ("b", "AD")]
    scans = [LabelledScan(who, label, "", None, "", "", str(n), "") for n, (who, label) in enumerate(visits)]
    cohort = task_cohort(scans, TASKS["ad_mci"])
    assert (cohort.subjects, cohort.labels.tolist()) == (("a", "b"), [1, 0])
    assert [scan.source for scan in cohort.scans] == ["1", "2", "4"]
    assert cohort.scan_subjects.tolist() == [0, 0, 1]
    assert [scan.source for scan in task_cohort(scans, TASKS["ad_nc"]).scans] == ["0", "4"]
