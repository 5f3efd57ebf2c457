"""Imports that hold one person under two ids, or a person of an earlier import."""

import shutil

import pytest

import adtune
from adtune.cohorts.identity.descriptors import MedianScan
from adtune.errors import InputError
from adtune.workspace.openings import Opening, count_openings
from adtune.workspace.root import find_workspace
from tests.support.copied_files import changed_copy
from tests.support.study import Study, snapshot


@pytest.fixture
def study(small_phantom, tmp_path):
    return Study(small_phantom, tmp_path)


def copies(study, rows, prefix="copy"):
    changed = [row | {"subject": f"{prefix}{row['subject']}"} for row in rows]
    return [
        row | {"path": changed_copy(study.path(row), study.folder / f"{row['subject']}.nii", seed).name}
        for seed, row in enumerate(changed)
    ]


def test_a_changed_copy_under_another_id_is_refused_and_nothing_is_stored(study):
    [copy] = copies(study, study.rows[7:8])
    with pytest.raises(InputError, match=r"(?s)shows the same person as.*--distinct ID") as refusal:
        study.run([*study.rows, copy])
    assert f"{study.rows[7]['subject']} and {copy['subject']}" in str(refusal.value)
    assert not study.workspace.exists()


@pytest.mark.parametrize("people", [6, 45])
def test_every_copy_is_named_if_everybody_is_there_twice(study, people):
    rows = study.rows[:people]
    with pytest.raises(InputError, match=f"There are {people} problems"):
        study.run(rows + copies(study, rows))


def test_a_subjects_visits_are_kept_and_an_exact_repeat_is_dropped(study):
    visits = [
        copy | {"subject": row["subject"]}
        for row, copy in zip(study.rows, copies(study, study.rows), strict=True)
    ]
    repeat = study.disguised(study.rows[0], "repeat") | {"subject": study.rows[0]["subject"]}
    result = study.run([*study.rows, *visits, repeat])
    assert (result.subjects, result.scans) == (45, 90)


def test_distinct_lets_a_lookalike_in_but_no_exact_copy_and_nobody_else(study):
    twin, other = copies(study, study.rows[:2])
    assert study.run([*study.rows, twin], distinct=twin["subject"].upper()).subjects == 46
    with pytest.raises(InputError, match=other["subject"]):
        study.run([*study.rows, twin, other], distinct=[twin["subject"]])
    with pytest.raises(InputError, match="the same scan"):
        study.run([*study.rows, study.disguised(study.rows[5], "exact")], distinct="exact")
    with pytest.raises(InputError, match="--distinct nobody has no effect"):
        study.run(distinct="nobody")


@pytest.mark.parametrize("options", [{}, {"voxel_size": 8, "reference": "cerebellum"}, {"align": "none"}])
def test_nobody_crosses_the_test_line_as_a_changed_copy(study, options):
    sealed = study.run(study.rows[:30]).test_subjects
    study.run(study.rows[30:])
    again = study.run(copies(study, study.rows[:30]), **options)
    assert again.test_subjects == [f"copy{subject}" for subject in sealed]


def test_a_split_column_cannot_move_a_changed_copy_unless_it_is_distinct(study):
    sealed = study.run().test_subjects[0]
    before = snapshot(study.workspace)
    [copy] = copies(study, [row for row in study.rows if row["subject"] == sealed])
    rows = [
        copy | {"split": "train"},
        *(row | {"split": ""} for row in study.rows if row["subject"] != sealed),
    ]
    with pytest.raises(InputError, match=f"(?s)imported as {sealed}, in the test set.*--distinct ID"):
        study.run(rows)
    assert snapshot(study.workspace) == before
    assert copy["subject"] not in study.run(rows, distinct=copy["subject"]).test_subjects


@pytest.mark.parametrize("opened", ["first", "last"])
def test_an_opening_counts_under_each_of_a_persons_ids_without_reading_a_scan(study, opened):
    first = study.run()
    changed = copies(study, study.rows)
    study.run(changed)
    last = study.run([study.disguised(row, f"third{number}") for number, row in enumerate(changed)])
    home = find_workspace(study.workspace)
    Opening(home, "evaluate", []).record_subjects((first if opened == "first" else last).test_subjects[:1])
    shutil.rmtree(study.workspace / "scans")
    assert [count_openings(home, study.stored(each.fingerprint)) for each in (first, last)] == [1, 1]


def test_an_earlier_cohort_without_a_gallery_is_recognised_from_its_scans(study):
    sealed = study.run().test_subjects
    (study.stored().folder / "gallery.npz").unlink()
    assert study.run(copies(study, study.rows)).test_subjects == [f"copy{subject}" for subject in sealed]


def test_corrected_labels_need_no_scan_to_be_described_again(study, monkeypatch):
    first = study.run()
    monkeypatch.delattr(MedianScan, "describe")
    study.rows[0]["diagnosis"] = "NC" if study.rows[0]["diagnosis"] == "AD" else "AD"
    assert study.run().fingerprint != first.fingerprint


def test_no_two_real_brains_match(shared_data, tmp_path):
    header, *rows = (shared_data / "ixi-grey" / "cohort.csv").read_text().splitlines()
    (tmp_path / "ixi.csv").write_text("\n".join([f"{header},diagnosis", *(f"{row},NC" for row in rows)]))
    options = {"images": shared_data / "ixi-grey", "align": "none", "workspace": tmp_path / "workspace"}
    assert adtune.import_cohort(tmp_path / "ixi.csv", **options).subjects == 178
