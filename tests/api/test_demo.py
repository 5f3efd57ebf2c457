import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import adtune


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = subprocess.run(
        [sys.executable, "-m", "adtune", "demo", "--voxel-size", "8", "--json"],
        cwd=folder,
        env=os.environ | {"ADTUNE_WORKSPACE": str(folder / "mine")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


@pytest.fixture
def used(first_run, tmp_path):
    """A copy of the demo's workspace."""
    return shutil.copytree(first_run[0] / "adtune-demo", tmp_path / "used")


def assert_refused(workspace, message, **options):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in workspace.rglob("*")}

    before = contents()
    with pytest.raises(adtune.InputError, match=message):
        adtune.demo(workspace=workspace, **{"voxel_size": 8, "force": True} | options)
    assert contents() == before


def test_the_demo_runs_in_a_workspace_of_its_own(first_run):
    folder, demo = first_run
    assert [path.name for path in folder.iterdir()] == ["adtune-demo"]
    assert demo["search"]["best"]["metrics"]["auc"] > 0.8
    assert (demo["test"]["subjects"], demo["test"]["openings"], demo["test"]["synthetic"]) == (24, 1, True)
    assert "synthetic" in Path(demo["report"]).read_text("utf-8")


def test_the_demo_runs_again_and_restores_an_edited_table_only_by_force(first_run, used):
    assert adtune.demo(voxel_size=8, workspace=used).test.metrics == first_run[1]["test"]["metrics"]
    table = used / "demo-scans" / "cohort.csv"
    original = table.read_bytes()
    table.write_bytes(original.replace(b",MCI,", b",AD,"))
    assert_refused(used, "cohort.csv exists already", force=False)
    adtune.demo(voxel_size=8, force=True, workspace=used)
    assert table.read_bytes() == original


def test_the_demo_keeps_out_of_a_real_workspace(imported):
    (imported / "demo-scans").mkdir()
    assert_refused(imported, "holds a cohort of yours")
    shutil.rmtree(imported / "cohorts")
    assert_refused(imported, "holds a cohort of yours")


def test_the_demo_keeps_out_of_its_own_workspace_once_another_cohort_was_imported(used):
    table = used / "demo-scans" / "cohort.csv"
    adtune.import_cohort(table, where={"site": "A"}, workspace=used)
    assert_refused(used, "holds a cohort of yours")
    adtune.import_cohort(table, workspace=used)
    assert_refused(used, "or once did")


def test_the_demo_keeps_its_voxel_size(used):
    assert_refused(used, "another --voxel-size", voxel_size=10)
