import json
import os
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from typer.testing import CliRunner

import adtune
from adtune.cli.main import app
from adtune.inference.model import Model


def sources(group):
    return [scan.source for scan in group.scans]


def test_predict_gives_exactly_the_final_tests_numbers(trained):
    tested = adtune.evaluate(workspace=trained).predictions
    predicted = adtune.predict([each.scans[0] for each in tested], workspace=trained).predictions
    assert [(each.label, each.probabilities) for each in predicted] == [
        (each.label, each.probabilities) for each in tested
    ]


def test_training_and_sealed_scans_are_marked_and_only_sealed_ones_open_the_test_set(
    trained, people, fresh_phantom, disguised
):
    def marks(scans):
        return {
            (each.trained_on, each.sealed) for each in adtune.predict(scans, workspace=trained).predictions
        }

    assert marks(fresh_phantom / "scans") == {(False, False)}
    assert marks([*sources(people["cv"]), disguised(people["cv"].scans[0].source)]) == {(True, False)}
    assert marks([*sources(people["test"]), disguised(people["test"].scans[0].source)]) == {(False, True)}
    assert adtune.evaluate(workspace=trained).openings == 2


def test_gain_orientation_and_format_do_not_change_a_prediction(trained, people, disguised):
    source = people["cv"].scans[0].source
    plain, other = adtune.predict([source, disguised(source)], workspace=trained).predictions
    assert other.probabilities == pytest.approx(plain.probabilities, abs=1e-4)


@pytest.mark.parametrize("content", [np.zeros, np.random.default_rng(0).random], ids=["empty", "noise"])
def test_a_scan_unlike_the_training_scans_is_refused_or_skipped(trained, people, tmp_path, content):
    good, bad = people["cv"].scans[0].source, tmp_path / "bad.nii"
    image = nibabel.load(good)
    nibabel.Nifti1Image(content(image.shape), image.affine).to_filename(bad)
    with pytest.raises(adtune.InputError, match=r"bad\.nii"):
        adtune.predict([good, bad], workspace=trained)
    result = adtune.predict([good, bad], skip_unusable=True, workspace=trained)
    assert [each.path for each in result.predictions] == [good]
    assert [note.source for note in result.skipped] == [str(bad)]


def test_missing_scans_are_named(trained, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(adtune.InputError, match="holds no scans"):
        adtune.predict(tmp_path / "empty", workspace=trained)
    with pytest.raises(adtune.InputError, match="no such file"):
        adtune.predict(tmp_path / "absent.nii", workspace=trained)


def test_an_exported_model_predicts_the_same_without_its_workspace_ray_or_mlflow(trained, people, tmp_path):
    scan = people["cv"].scans[0].source
    [expected] = adtune.predict(scan, workspace=trained).predictions
    folder = adtune.export(tmp_path / "model", anonymous=False, workspace=trained).path
    shutil.rmtree(trained)
    script = """
import sys
from adtune.cli.main import app
app(sys.argv[1:], standalone_mode=False)
assert not {"ray", "mlflow", "sklearn"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, "predict", scan, "--model", folder, "--json"]
    [found] = json.loads(subprocess.check_output(command, cwd=tmp_path))["predictions"]
    assert (found["label"], found["trained_on"]) == (expected.label, True)
    assert found["probabilities"] == pytest.approx(expected.probabilities, abs=1e-6)
    assert not any(b"SYN0N" in file.read_bytes() for file in folder.iterdir())


def test_an_exported_model_does_not_get_round_the_seal(trained, people, tmp_path):
    folder = adtune.export(tmp_path / "model", workspace=trained).path
    [found] = adtune.predict(people["test"].scans[0].source, model=folder, workspace=trained).predictions
    assert (found.trained_on, found.sealed) == (None, True)
    assert adtune.evaluate(workspace=trained).openings == 2


def test_whoever_may_read_a_new_file_may_read_an_exported_model(trained, tmp_path):
    before = os.umask(0o022)
    try:
        folder = adtune.export(tmp_path / "model", workspace=trained).path
    finally:
        os.umask(before)
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o644}


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "preparation.npz", "trained.npy"])
def test_a_damaged_model_is_explained(trained, people, tmp_path, name):
    folder = adtune.export(tmp_path / "model", anonymous=False, workspace=trained).path
    (folder / name).write_bytes((folder / name).read_bytes()[:100])
    with pytest.raises(adtune.InputError, match="damaged"):
        Model.load(folder).predict(sources(people["cv"])[:1])


def test_the_commands_print_users_text_as_it_is(trained, people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(people["test"].scans[0].source, "=[red]1.nii.gz")

    def run(*words):
        return CliRunner().invoke(app, [*words, "--workspace", str(trained)], catch_exceptions=False).stdout

    shown = run("predict", "=[red]1.nii.gz", "--csv", "out.csv")
    assert all(text in shown for text in ("=[red]1.nii.gz", "test set", "synthetic"))
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines()[1].startswith('"\'=[red]1.nii.gz"')
    assert "opened 2 times" in run("evaluate")
    assert {"subjects", "metrics", "openings"} <= set(json.loads(run("evaluate", "--json")))
