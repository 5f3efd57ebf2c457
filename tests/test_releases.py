"""A workspace or model that a release stored opens, whole, in today's code.

No scans or weights are kept in git, so each release is taken out of the history and makes its own.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import adtune
from adtune.tuning.search.listeners import Listener
from tests.support import released_study

ROOT = Path(__file__).parents[1]
RELEASES = {"0.1.0": "409279d", "0.2.0": "d233b15", "0.3.0": "7d3b7af"}
POOLING_RELEASES = ("0.1.0", "0.2.0")
# Prose may be reworded, and these paths change with the copy of the workspace.
MAY_DIFFER = {"verdict", "preparation", "title", "report", "contact_sheet"}
# These rested on the AUC pooled over the folds. They are now derived from the same stored predictions.
RESCORED = {"score", "scores", "auc", "corrected", "difference", "outcome", "ties"}


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """The folder of the release's study, and what the release saw in it."""
    commit, git = RELEASES[request.param], ["git", "-C", ROOT]
    if not shutil.which("git") or subprocess.call([*git, "cat-file", "-e", f"{commit}^{{commit}}"]):
        pytest.skip(f"commit {commit} is not in this copy's history")
    code, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("study")
    archive = subprocess.check_output([*git, "archive", "--format=zip", commit, "adtune", "search_spaces"])
    zipfile.ZipFile(io.BytesIO(archive)).extractall(code)
    environment = os.environ | {"PYTHONPATH": str(code), "ADTUNE_WORKSPACE": str(folder / "workspace")}
    script = [sys.executable, "-P", released_study.__file__]
    seen = json.loads(subprocess.check_output(script, cwd=folder, env=environment))
    assert Path(seen["package"]).is_relative_to(code)
    seen["pooled"] = request.param in POOLING_RELEASES
    return folder, seen


@pytest.fixture
def then(release, tmp_path, monkeypatch):
    """What the release saw. The test works in a fresh copy of its study."""
    folder, seen = release
    monkeypatch.setenv("ADTUNE_WORKSPACE", "workspace")
    with chdir(shutil.copytree(folder, tmp_path / "study")):
        yield seen


def assert_same(today, then, but=frozenset()):
    """Today's result may have more fields."""
    _compare(json.loads(json.dumps(asdict(today), default=str)), then, "result", MAY_DIFFER | but)


def _compare(today, then, where, ignored):
    if isinstance(then, dict):
        for key in then.keys() - ignored:
            _compare(today[key], then[key], f"{where}.{key}", ignored)
    elif isinstance(then, list):
        assert len(today) == len(then), where
        for index, (new, old) in enumerate(zip(today, then, strict=True)):
            _compare(new, old, f"{where}[{index}]", ignored)
    else:
        assert today == (pytest.approx(then, abs=1e-5) if isinstance(then, float) else then), where


def test_the_cohort_and_the_status_are_the_same(then):
    assert [trial["state"] for trial in then["status"]["trials"]] == ["complete"] * released_study.ENDED
    assert_same(adtune.cohort(), then["cohort"])
    assert_same(adtune.status(), then["status"], but=RESCORED if then["pooled"] else set())


def test_scores_are_derived_from_the_stored_predictions_within_folds(then):
    search = json.loads(Path("workspace/searches/ad_nc/search.json").read_bytes())
    positive, folds = np.equal(search["labels"], 0), np.array(search["folds"])
    trials = adtune.status().trials
    for trial in trials:
        epochs = np.load(f"workspace/searches/ad_nc/trials/{trial.number}.npy")[..., 0]
        by_fold = [
            [roc_auc_score(positive[folds == f], each[folds == f]) for f in range(5)] for each in epochs
        ]
        assert trial.scores == pytest.approx(np.mean(by_fold, axis=1))
        assert trial.score == trial.scores[-1]
    changed = [trial.scores for trial in trials] != [trial["scores"] for trial in then["status"]["trials"]]
    assert changed == then["pooled"]


def test_the_final_test_is_read_again_without_an_opening(then):
    assert then["test"]["openings"] == 1
    assert_same(
        adtune.status().test, then["test"], but={"predictions", "skipped", "repeated", "mlflow_model"}
    )
    assert_same(adtune.evaluate(), then["test"], but={"repeated"})
    # The release would not know that the model is tested, so it must no longer open the workspace.
    assert json.loads(Path("workspace/workspace.json").read_bytes())["format"] == 2


@pytest.mark.parametrize("model", [None, "model"])
def test_the_search_and_its_exported_model_predict_the_same(then, model):
    scans = [each["path"] for each in then["predictions"]["predictions"]]
    assert len({each["probabilities"]["AD"] for each in then["predictions"]["predictions"]}) == 3
    if model:
        shutil.rmtree("workspace")
    # Since 0.3.0 an export is anonymous, so it tells less than its search does.
    expected = then["exported" if model and not then["pooled"] else "predictions"]
    assert_same(adtune.predict(scans, model=model), expected)


def test_training_and_sealed_scans_are_still_recognised(then):
    found = adtune.predict("phantom/scans").predictions
    sealed = {Path(each.path).name.removesuffix(".nii.gz") for each in found if each.sealed}
    assert sealed == set(then["cohort"]["test_subjects"])
    assert sum(each.trained_on for each in found) == then["status"]["subjects"]


def test_importing_again_moves_nobody(then):
    again = adtune.import_cohort("phantom/cohort.csv")
    assert list(again.test_subjects) == then["cohort"]["test_subjects"]


def test_the_report_is_written_again(then):
    Path("workspace/searches/ad_nc/report.html").unlink()
    page = adtune.report().path.read_text("utf-8")
    assert f"{adtune.status().corrected.balanced_accuracy:.3f}" in page


def test_the_search_continues_from_its_checkpoint_and_mlflow_follows(then, monkeypatch):
    class Epochs(Listener, list):
        def epoch_ended(self, number, report):
            self.append((number, report.epoch))

    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('workspace/mlflow/mlflow.db').resolve()}")
    import mlflow

    client = mlflow.MlflowClient()
    before = {run.info.run_name: run.info.run_id for run in client.search_runs(["1"])}
    for run in before.values():
        client.set_tag(run, "mine", "a note")

    epochs = Epochs()
    found = adtune.search(**released_study.SEARCH, trials=5, listeners=[epochs], report=False)
    assert epochs == [(4, 3), (5, 1), (5, 2), (5, 3)]
    assert found.trials[3].losses == pytest.approx(then["whole"]["losses"])
    assert_same(
        adtune.predict([each["path"] for each in then["predictions"]["predictions"]]), then["predictions"]
    )

    runs = {run.info.run_name: run for run in client.search_runs(["1"])}
    assert len(client.search_runs(["1"])) == len(before) + 1
    assert all(runs[name].data.tags["mine"] == "a note" for name in before)
    assert runs["ad_nc (synthetic)"].data.metrics["corrected_auc"] == found.corrected.auc
    for trial in found.trials:
        history = client.get_metric_history(
            runs[f"ad_nc trial {trial.number} (synthetic)"].info.run_id, "auc"
        )
        assert [point.value for point in sorted(history, key=lambda point: point.step)] == trial.scores
    [expected, *_] = then["predictions"]["predictions"]
    registered = mlflow.pyfunc.load_model("models:/adtune-ad_nc@final").predict([expected["path"]])
    assert registered["AD"][0] == pytest.approx(expected["probabilities"]["AD"], abs=1e-5)
