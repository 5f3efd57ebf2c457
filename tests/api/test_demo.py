import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import adtune


def test_the_demo_runs_in_a_workspace_of_its_own(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "adtune", "demo", "--voxel-size", "8", "--json"],
        cwd=tmp_path,
        env=os.environ | {"ADTUNE_WORKSPACE": str(tmp_path / "mine")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    demo = json.loads(done.stdout)
    assert [path.name for path in tmp_path.iterdir()] == ["adtune-demo"]
    assert demo["search"]["best"]["metrics"]["auc"] > 0.8
    assert (demo["test"]["subjects"], demo["test"]["openings"], demo["test"]["synthetic"]) == (24, 1, True)
    assert "synthetic" in Path(demo["report"]).read_text("utf-8")


def test_the_demo_keeps_out_of_a_real_workspace(imported):
    before = sorted(imported.rglob("*"))
    with pytest.raises(adtune.InputError, match="holds a cohort of yours"):
        adtune.demo(workspace=imported)
    assert sorted(imported.rglob("*")) == before
