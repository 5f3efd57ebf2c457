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

import pytest

import adtune
from tests.fixtures import released_study

ROOT = Path(__file__).parents[1]
RELEASES = {"format-1": "409279d"}
# Prose may be reworded, and these paths change with the copy of the workspace.
MAY_DIFFER = {"verdict", "preparation", "title", "report", "contact_sheet"}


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
    return folder, seen


@pytest.fixture
def then(release, tmp_path, monkeypatch):
    """What the release saw. The test works in a fresh copy of its study."""
    folder, seen = release
    monkeypatch.setenv("ADTUNE_WORKSPACE", "workspace")
    with chdir(shutil.copytree(folder, tmp_path / "study")):
        yield seen


def assert_same(today, then):
    """Today's result may have more fields."""
    _compare(json.loads(json.dumps(asdict(today), default=str)), then, "result")


def _compare(today, then, where):
    if isinstance(then, dict):
        for key in then.keys() - MAY_DIFFER:
            _compare(today[key], then[key], f"{where}.{key}")
    elif isinstance(then, list):
        assert len(today) == len(then), where
        for index, (new, old) in enumerate(zip(today, then, strict=True)):
            _compare(new, old, f"{where}[{index}]")
    else:
        assert today == (pytest.approx(then, abs=1e-5) if isinstance(then, float) else then), where


def test_the_cohort_and_the_status_are_the_same(then):
    assert [trial["state"] for trial in then["status"]["trials"]] == ["complete"]
    assert_same(adtune.cohort(), then["cohort"])
    assert_same(adtune.status(), then["status"])


def test_the_final_test_repeats_and_its_earlier_opening_counts(then):
    assert then["test"]["openings"] == 1
    assert_same(adtune.evaluate(), then["test"] | {"openings": 2})


@pytest.mark.parametrize("model", [None, "model"])
def test_the_search_and_its_exported_model_predict_the_same(then, model):
    scans = [each["path"] for each in then["predictions"]["predictions"]]
    assert len({each["probabilities"]["AD"] for each in then["predictions"]["predictions"]}) == 3
    if model:
        shutil.rmtree("workspace")
    assert_same(adtune.predict(scans, model=model), then["predictions"])


def test_training_and_sealed_scans_are_still_recognised(then):
    found = adtune.predict("phantom/scans").predictions
    sealed = {Path(each.path).name.removesuffix(".nii.gz") for each in found if each.sealed}
    assert sealed == set(then["cohort"]["test_subjects"])
    assert sum(each.trained_on for each in found) == then["status"]["subjects"]


def test_importing_again_moves_nobody(then):
    again = adtune.import_cohort("phantom/cohort.csv", seed=1)
    assert list(again.test_subjects) == then["cohort"]["test_subjects"]


def test_the_report_is_written_again(then):
    Path("workspace/searches/ad_nc/report.html").unlink()
    page = adtune.report().path.read_text("utf-8")
    assert f"{then['status']['corrected']['balanced_accuracy']:.3f}" in page


def test_the_search_continues(then):
    first, second = adtune.search(**released_study.SEARCH, trials=2, report=False).trials
    assert_same(first, then["status"]["trials"][0])
    assert (second.number, second.state) == (2, "complete")
    assert second.params != first.params
