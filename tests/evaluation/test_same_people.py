"""A model knows its training subjects and the sealed ones, also in scans that were changed."""

import shutil

import numpy as np
import pytest

import adtune
from adtune.cohorts.identity.descriptors import MedianScan
from adtune.errors import InputError
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.openings import count_openings
from adtune.workspace.root import open_workspace
from adtune.workspace.sketches import KnownScans
from tests.support.copied_files import changed_copy


@pytest.fixture
def scans(people, fresh_phantom, tmp_path):
    """Changed copies of a training subject's scan, a sealed subject's and a stranger's."""
    sources = people["cv"].scans[3].source, people["test"].scans[1].source, min(fresh_phantom.glob("scans/*"))
    return [changed_copy(source, tmp_path / f"{number}.nii") for number, source in enumerate(sources)]


EXPECTED = [(True, False), (False, True), (False, False)]


def marks(predictions):
    return [(each.trained_on, each.sealed) for each in predictions]


def openings(workspace):
    home = open_workspace(workspace)
    return count_openings(home, load_cohort(home))


def gallery_file(workspace):
    return load_cohort(open_workspace(workspace)).folder / "gallery.npz"


def strangers(folder):
    lines = (folder / "cohort.csv").read_text().splitlines()
    rows = [dict(zip(lines[0].split(","), line.split(","), strict=True)) for line in lines[1:]]
    return [(r["subject"], r["diagnosis"], folder / r["path"]) for r in rows if r["diagnosis"] != "MCI"]


def test_predict_and_explain_mark_them_and_count_the_opening(trained, scans, tmp_path):
    assert marks(adtune.predict(scans, workspace=trained).predictions) == EXPECTED
    assert marks(adtune.explain(scans, out=tmp_path / "maps", workspace=trained).scans) == EXPECTED
    assert openings(trained) == 2


def test_a_sealed_subject_of_an_earlier_cohort_is_still_sealed(trained, scans, fresh_phantom):
    adtune.import_cohort(fresh_phantom / "cohort.csv", voxel_size=12, workspace=trained)
    assert marks(adtune.predict(scans[:2], workspace=trained).predictions) == EXPECTED[:2]


def test_an_exported_model_knows_them_by_trained_npy_alone(trained, scans, tmp_path):
    folder = adtune.export(tmp_path / "model", anonymous=False, workspace=trained).path
    anonymous = adtune.export(tmp_path / "anonymous", workspace=trained).path
    assert {file.name for file in folder.iterdir()} - {file.name for file in anonymous.iterdir()} == {
        "trained.npy"
    }
    found = adtune.predict(scans, model=folder, workspace=tmp_path / "nowhere").predictions
    assert [each.trained_on for each in found] == [True, False, False]
    found = adtune.predict(scans, model=anonymous, workspace=trained).predictions
    assert marks(found) == [(None, sealed) for _, sealed in EXPECTED]


def test_trained_npy_has_far_fewer_numbers_for_a_scan_than_it_has_voxels(trained, people, tmp_path):
    folder = adtune.export(tmp_path / "model", anonymous=False, workspace=trained).path
    known = KnownScans.load(folder / "trained.npy")
    assert len(known.sketches) == len(known.gallery.descriptors) == len(people["cv"].scans)
    assert known.sketches[0].size + known.gallery.descriptors[0].size < np.prod((16, 19, 14)) / 5


def test_a_model_with_only_sketches_still_knows_unchanged_scans(trained, people, scans, tmp_path):
    folder = adtune.export(tmp_path / "model", anonymous=False, workspace=trained).path
    np.save(folder / "trained.npy", KnownScans.load(folder / "trained.npy").sketches)
    found = adtune.predict([people["cv"].scans[0].source, scans[2]], model=folder, workspace=trained)
    assert [each.trained_on for each in found.predictions] == [True, False]


@pytest.mark.parametrize("kept", [None, 0, 0.5], ids=["missing", "empty", "cut short"])
def test_the_gallery_is_rebuilt_once(trained, scans, kept):
    file = gallery_file(trained)
    content = file.read_bytes()
    file.unlink() if kept is None else file.write_bytes(content[: int(kept * len(content))])
    assert marks(adtune.predict(scans, workspace=trained).predictions) == EXPECTED
    shutil.rmtree(trained / "scans")
    assert marks(adtune.predict(scans, workspace=trained).predictions) == EXPECTED


def test_without_gallery_and_scans_it_warns_and_knows_unchanged_scans(trained, people, caplog):
    gallery_file(trained).unlink()
    shutil.rmtree(trained / "scans")
    sources = [people[split].scans[0].source for split in ("cv", "test")]
    assert marks(adtune.predict(sources, workspace=trained).predictions) == EXPECTED[:2]
    assert "go unrecognised" in caplog.text


def test_status_and_the_final_test_need_no_gallery(trained, monkeypatch):
    gallery_file(trained).unlink()
    monkeypatch.delattr(MedianScan, "of")
    adtune.evaluate(workspace=trained)
    assert adtune.status(workspace=trained).test.openings == 1


def test_evaluate_on_refuses_a_training_subject(trained, scans, fresh_phantom, table_of):
    with pytest.raises(InputError, match=r"0.nii: the model trained on this person"):
        adtune.evaluate(on=table_of([*strangers(fresh_phantom), ("new", "AD", scans[0])]), workspace=trained)


def test_evaluate_on_counts_a_sealed_subject_as_an_opening(trained, scans, fresh_phantom, table_of):
    adtune.evaluate(on=table_of(strangers(fresh_phantom)), workspace=trained)
    assert openings(trained) == 0
    adtune.evaluate(on=table_of([*strangers(fresh_phantom), ("new", "AD", scans[1])]), workspace=trained)
    assert openings(trained) == 1


def test_evaluate_on_refuses_one_person_under_two_ids_but_not_under_one(
    trained, fresh_phantom, table_of, tmp_path
):
    rows = strangers(fresh_phantom)
    subject, diagnosis, source = rows[0]
    copy = changed_copy(source, tmp_path / "copy.nii")
    with pytest.raises(InputError, match="shows the same person as"):
        adtune.evaluate(on=table_of([*rows, ("new", diagnosis, copy)]), workspace=trained)
    result = adtune.evaluate(on=table_of([*rows, (subject, diagnosis, copy)]), workspace=trained)
    assert len(result.predictions) == len(rows)
