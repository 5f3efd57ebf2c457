import csv
import shutil

import numpy as np
import pytest

import adtune
from adtune.evaluation.final_test import load_final_test, run_final_tests
from adtune.evaluation.stored_tests import external_tests
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import claiming, open_ledger


def test_the_winner_and_the_baselines_are_scored_on_the_sealed_subjects(trained, people):
    result = adtune.evaluate(workspace=trained)
    assert tuple(each.subject for each in result.predictions) == people["test"].subjects
    assert (result.subjects, result.openings, result.synthetic, result.slice_metrics) == (6, 1, True, None)
    assert result.metrics["auc"] == result.scores.auc.value > 0.85
    assert result.scores.balanced_accuracy.low < 0.6
    assert {each.name: each.scores.auc.value for each in result.baselines}["voxels"] == 1


def test_a_2d_model_of_three_classes_is_also_counted_by_slice(imported, train):
    train(imported, "slices", "ad_mci_nc", model="cnn2d", slice_step=4, batch_size=32, epochs=1)
    result = adtune.evaluate(workspace=imported)
    assert np.sum(result.metrics["confusion"], axis=1).tolist() == [3, 3, 3]
    assert np.sum(result.slice_metrics["confusion"], axis=1).tolist() == [12, 12, 12]
    assert "RCI" in result.slice_metrics


def test_each_new_model_is_an_opening_and_searches_scored_together_count_once(trained, train):
    assert adtune.evaluate(workspace=trained).openings == 1
    others = [train(trained, name, epochs=1) for name in ("second", "third")]
    assert [each.openings for each in run_final_tests(open_workspace(trained), others)] == [2, 2]


def test_an_opening_outlives_its_search_and_an_import_under_other_ids(trained, train, table_of):
    adtune.evaluate(workspace=trained)
    scans = load_cohort(open_workspace(trained)).scans
    shutil.rmtree(trained / "searches")
    renamed = table_of([(f"other{index}", scan.diagnosis, scan.source) for index, scan in enumerate(scans)])
    adtune.import_cohort(renamed, workspace=trained)
    train(trained, "another", epochs=1)
    assert adtune.evaluate(workspace=trained).openings == 2


def test_a_test_set_of_other_people_starts_its_own_count(trained, train, tmp_path):
    adtune.evaluate(workspace=trained)
    others = adtune.phantom(tmp_path / "others", per_class={"AD": 8, "NC": 8}, voxel_size=10, seed=2)
    adtune.import_cohort(others.table, workspace=trained)
    train(trained, "others", epochs=1)
    assert adtune.evaluate("others", workspace=trained).openings == 1
    assert adtune.evaluate("ad_nc", workspace=trained).openings == 1


def test_a_refusal_does_not_open_the_test_set(trained):
    with claiming(trained / "searches" / "ad_nc"), pytest.raises(adtune.InputError, match="still running"):
        adtune.evaluate(workspace=trained)
    with pytest.raises(adtune.InputError, match="need --on"):
        adtune.evaluate(images=trained, workspace=trained)
    assert adtune.evaluate(workspace=trained).openings == 1


def test_a_cohort_without_test_subjects_is_explained(small_phantom, train, tmp_path):
    adtune.import_cohort(small_phantom / "cohort.csv", test_fraction=0, workspace=tmp_path)
    train(tmp_path, epochs=1)
    with pytest.raises(adtune.InputError, match="no test subject"):
        adtune.evaluate(workspace=tmp_path)


def test_another_cohort_is_scored_without_opening_the_test_set(trained, fresh_phantom):
    result = adtune.evaluate(on=fresh_phantom / "cohort.csv", workspace=trained)
    assert (result.external, result.subjects, result.openings) == (True, 12, 0)
    assert result.metrics["auc"] > 0.9
    ledger = open_ledger(open_workspace(trained))
    assert load_final_test(ledger) is None
    assert [kept.metrics for kept in external_tests(ledger).values()] == [result.metrics]
    assert {each.name for each in result.baselines} == {"chance", "age_sex", "site", "voxels"}


def test_part_of_another_cohort_can_be_chosen_but_not_part_of_the_test_set(trained, fresh_phantom):
    with (fresh_phantom / "cohort.csv").open(newline="") as file:
        women = [row for row in csv.DictReader(file) if row["sex"] == "F" and row["diagnosis"] != "MCI"]
    choice = {"where": {"sex": "F"}, "exclude": women[0]["subject"], "workspace": trained}
    result = adtune.evaluate(on=fresh_phantom / "cohort.csv", **choice)
    assert {each.subject for each in result.predictions} == {row["subject"] for row in women[1:]}
    with pytest.raises(adtune.InputError, match="need --on TABLE"):
        adtune.evaluate(**choice)


def test_the_network_is_not_said_to_beat_a_baseline_that_has_nothing_to_read(
    trained, fresh_phantom, table_of
):
    with (fresh_phantom / "cohort.csv").open(newline="") as file:
        rows = [
            (row["subject"], row["diagnosis"], fresh_phantom / row["path"]) for row in csv.DictReader(file)
        ]
    for listed in (rows, rows, rows[1:-1]):
        result = adtune.evaluate(on=table_of(listed), workspace=trained)
    assert [each.name for each in result.baselines] == ["chance", "voxels"]
    assert len(external_tests(open_ledger(open_workspace(trained)))) == 2


def test_a_training_subject_is_refused_by_id_and_by_scan(trained, people, fresh_phantom, table_of, disguised):
    known, stranger = people["cv"].scans[0], next(fresh_phantom.rglob("SYN*.nii*"))
    with pytest.raises(adtune.InputError, match="trained on this subject"):
        adtune.evaluate(on=table_of([(known.subject.lower(), "AD", stranger)]), workspace=trained)
    with pytest.raises(adtune.InputError, match="trained on this person"):
        adtune.evaluate(on=table_of([("new", "AD", disguised(known.source))]), workspace=trained)


def test_a_sealed_scan_in_another_table_is_an_opening_and_its_id_stays_text(
    trained, people, table_of, tmp_path
):
    table = table_of([("=1+1", "AD", people["test"].scans[0].source)])
    result = adtune.evaluate(on=table, csv=tmp_path / "out.csv", workspace=trained)
    assert (result.openings, result.metrics["auc"], result.metrics["balanced_accuracy"]) == (1, None, None)
    with (tmp_path / "out.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["subject"] == "'=1+1"
