import csv

import numpy as np
import pytest

import adtune
from adtune.cohorts.records import LabelledScan
from adtune.evaluation.confounding import cohort_warnings


def cohort(seed, *, older=0, own_site=0.0, split="cv"):
    random = np.random.default_rng(seed)
    return [
        LabelledScan(
            subject=str(number),
            diagnosis=diagnosis,
            visit="",
            age=random.normal(70 + older * (diagnosis == "AD"), 6),
            sex=random.choice(["F", "M"]),
            site=diagnosis if random.random() < own_site else random.choice(["AD", "NC"]),
            source="",
            split=split,
        )
        for number, diagnosis in enumerate(["AD", "NC"] * 50)
    ]


@pytest.mark.parametrize(("cause", "words"), [({"older": 8}, "age and sex"), ({"own_site": 0.7}, "site")])
def test_a_confounded_cohort_is_told_so_from_its_unsealed_subjects(cause, words):
    [warning] = cohort_warnings(cohort(0, **cause))
    assert f"confounded: {words} alone" in warning and "AD from NC" in warning
    assert cohort_warnings(cohort(0, **cause, split="test")) == []


def test_a_balanced_cohort_is_rarely_called_confounded():
    assert sum(bool(cohort_warnings(cohort(seed))) for seed in range(20)) <= 1


def with_a_site_for_each_diagnosis(phantom, table):
    with (phantom / "cohort.csv").open(newline="") as file:
        rows = [
            (row["subject"], row["diagnosis"], phantom / row["path"], f"{table.stem}-{row['diagnosis']}")
            for row in csv.DictReader(file)
        ]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("subject", "diagnosis", "path", "site"), *rows])
    return table


def test_the_verdicts_say_when_the_site_does_as_well_as_the_network(small_phantom, train, tmp_path):
    adtune.import_cohort(
        with_a_site_for_each_diagnosis(small_phantom, tmp_path / "a.csv"), workspace=tmp_path / "w"
    )
    train(tmp_path / "w")
    for result in (adtune.status(workspace=tmp_path / "w"), adtune.evaluate(workspace=tmp_path / "w")):
        assert "This result is confounded: site alone predicts the diagnosis (AUC 1.00" in result.verdict


def test_another_cohorts_own_sites_are_tested(trained, tmp_path):
    others = adtune.phantom(
        tmp_path / "others", per_class={"AD": 10, "NC": 10}, effect=4, voxel_size=10, seed=5
    )
    assert "confounded" not in adtune.status(workspace=trained).verdict
    assert "confounded" not in adtune.evaluate(on=others.table, workspace=trained).verdict
    table = with_a_site_for_each_diagnosis(others.table.parent, tmp_path / "b.csv")
    assert "confounded: site alone" in adtune.evaluate(on=table, workspace=trained).verdict
