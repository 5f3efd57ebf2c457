"""The wheel, built as pip builds it and used away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

READ_THE_DATA_FILES = """
import json, adtune
from adtune.papers.published import published_rows
from adtune.tuning.space.files import load_space, shipped_spaces

spaces = [load_space(name, "ad_nc").name for name in shipped_spaces()]
print(json.dumps({"package": adtune.__file__, "spaces": spaces, "rows": len(published_rows())}))
"""


def files_in(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in found if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    # Only the build backend is fetched. Offline, pip soon turns to its local sources, if it has any.
    environment = os.environ | {"PIP_RETRIES": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    subprocess.run([*pip, "--target", folder, ROOT], env=environment, check=True)
    return folder


def output_of(command, installed, folder):
    environment = os.environ | {"PYTHONPATH": str(installed)}
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def test_it_holds_every_file_of_the_package_and_the_spaces(installed):
    spaces = {"search_spaces" / path for path in files_in(ROOT / "search_spaces")}
    assert files_in(installed / "adtune") == files_in(ROOT / "adtune") | spaces


def test_it_finds_its_own_data_files(installed, tmp_path):
    found = output_of([sys.executable, "-c", READ_THE_DATA_FILES], installed, tmp_path)
    assert Path(found["package"]).is_relative_to(installed)
    assert set(found["spaces"]) == {path.stem for path in (ROOT / "search_spaces").glob("*.yaml")}
    assert found["rows"] == 24


def test_its_command_runs(installed, tmp_path):
    command = [sys.executable, installed / "bin" / "adtune", "phantom", "scans", "--json"]
    written = output_of([*command, "--per-class=1", "--voxel-size=12"], installed, tmp_path)
    assert (written["subjects"], Path(written["table"]).is_file()) == (3, True)
