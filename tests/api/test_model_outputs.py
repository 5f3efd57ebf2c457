"""The files that predict, evaluate, explain and export write for the user."""

import shutil
import signal
from pathlib import Path

import pytest
from typer.testing import CliRunner

import adtune
from adtune.cli.main import app
from adtune.tasks import TASKS
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace


@pytest.fixture
def sealed(trained):
    return load_cohort(open_workspace(trained)).task(TASKS["ad_nc"], "test").scans[0].source


def openings(workspace):
    return len(list(workspace.glob("openings/*.json")))


@pytest.mark.parametrize("content", [b'"path","label"\r\n"a.nii","AD"\r\n', b"\x1f\x8b a scan"])
def test_predict_replaces_a_users_file_only_by_force(trained, sealed, tmp_path, content):
    file = tmp_path / "mine.csv"
    file.write_bytes(content)
    with pytest.raises(adtune.InputError, match="--force"):
        adtune.predict(sealed, csv=file, workspace=trained)
    assert (file.read_bytes(), openings(trained)) == (content, 0)
    adtune.predict(sealed, csv=file, force=True, workspace=trained)
    adtune.predict(sealed, csv=file, workspace=trained)
    assert sealed in file.read_text("utf-8")


def test_another_cohorts_table_does_not_replace_the_final_tests(trained, fresh_phantom, tmp_path):
    file, other = tmp_path / "subjects.csv", fresh_phantom / "cohort.csv"
    adtune.evaluate(csv=file, workspace=trained)
    before = file.read_bytes()
    with pytest.raises(adtune.InputError, match="--force"):
        adtune.evaluate(on=other, csv=file, workspace=trained)
    assert file.read_bytes() == before
    adtune.evaluate(on=other, csv=file, force=True, workspace=trained)
    assert file.read_bytes() != before


def test_results_that_have_nowhere_to_go_cost_no_opening(trained, sealed, fresh_phantom, tmp_path):
    taken = tmp_path / "taken.csv"
    adtune.evaluate(on=fresh_phantom / "cohort.csv", csv=taken, workspace=trained)
    for place, cause in ((tmp_path, "is a folder"), (taken / "below.csv", "is a file"), (taken, "--force")):
        with pytest.raises(adtune.InputError, match=cause):
            adtune.evaluate(csv=place, workspace=trained)
    with pytest.raises(adtune.InputError, match="must name a folder"):
        adtune.explain(sealed, out=taken, workspace=trained)
    assert (openings(trained), adtune.status(workspace=trained).test) == (0, None)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_costs_no_opening(trained, sealed):
    with pytest.raises(OSError, match="No space"):
        adtune.evaluate(csv="/dev/full", workspace=trained)
    with pytest.raises(OSError, match="No space"):
        adtune.predict(sealed, csv="/dev/full", workspace=trained)
    assert openings(trained) == 0


def test_a_test_that_fails_after_the_scoring_costs_no_opening(trained):
    cohort = load_cohort(open_workspace(trained))
    cohort.path(cohort.task(TASKS["ad_nc"], "cv").scans[0]).unlink()  # The baselines need it.
    with pytest.raises(adtune.InputError):
        adtune.evaluate(workspace=trained)
    assert openings(trained) == 0


def test_an_interrupted_explanation_costs_no_opening(trained, sealed, tmp_path, monkeypatch):
    monkeypatch.setattr("adtune.api.explain.relevance", lambda *_: signal.default_int_handler(2, None))
    with pytest.raises(KeyboardInterrupt):
        adtune.explain(sealed, out=tmp_path / "maps", workspace=trained)
    assert openings(trained) == 0


def test_explain_writes_all_its_maps_or_none(trained, sealed, tmp_path):
    broken, out = tmp_path / "broken.nii", tmp_path / "maps"
    broken.write_text("no scan")
    with pytest.raises(adtune.InputError, match=r"broken\.nii"):
        adtune.explain([sealed, broken], out=out, workspace=trained)
    assert (out.exists(), openings(trained)) == (False, 0)

    picture = adtune.explain(out=out, workspace=trained).mean.picture
    adtune.explain(sealed, out=out, workspace=trained)
    picture.write_bytes(b"edited")
    with pytest.raises(adtune.InputError, match=r"mean\.png exists"):
        adtune.explain(out=out, workspace=trained)
    adtune.explain(out=out, force=True, workspace=trained)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_an_export_recognises_nobody_unless_asked(trained, tmp_path):
    folder = adtune.export(tmp_path / "model", workspace=trained).path
    assert not (folder / "trained.npy").exists()
    adtune.export(folder, anonymous=False, workspace=trained)
    assert (folder / "trained.npy").exists()
    with pytest.raises(adtune.InputError, match="--force"):
        adtune.export(folder, workspace=trained)
    adtune.export(folder, force=True, workspace=trained)
    assert len(list(folder.iterdir())) == 4


def test_an_export_does_not_go_among_other_files(trained):
    with pytest.raises(adtune.InputError, match="no part of a model"):
        adtune.export(trained, force=True, workspace=trained)


def test_an_export_says_that_it_holds_a_users_mask(trained, small_phantom, train, tmp_path):
    assert adtune.export(tmp_path / "plain", workspace=trained).user_files == ()
    mask = shutil.copy(small_phantom / "planted-regions.nii.gz", tmp_path)
    adtune.import_cohort(small_phantom / "cohort.csv", reference=mask, workspace=trained)
    train(trained, "masked", epochs=1)
    shown = CliRunner().invoke(app, ["export", str(tmp_path / "model"), "--workspace", str(trained)])
    assert "holds the mask that you gave to the import" in shown.stdout
