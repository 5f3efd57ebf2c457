import os
import subprocess
import sys

import pytest

import adtune


def test_a_users_file_is_replaced_only_by_force_and_then_nothing_else_is_written(trained, tmp_path):
    options = {"out": tmp_path / "index.html", "figures": tmp_path / "figures", "workspace": trained}
    options["out"].write_text("<!doctype html>my site")
    with pytest.raises(adtune.InputError, match=r"index\.html exists already"):
        adtune.report(**options)
    assert options["out"].read_text() == "<!doctype html>my site"
    assert not options["figures"].exists()

    figure = adtune.report(**options, force=True).figures[0]
    assert "ad_nc" in options["out"].read_text("utf-8")
    figure.write_text("edited")
    with pytest.raises(adtune.InputError, match=rf"{figure.name} exists already"):
        adtune.report(**options)
    assert figure.read_text() == "edited"


def test_another_process_writes_the_same_bytes_and_so_needs_no_force(trained, tmp_path):
    adtune.report(out=tmp_path / "sent.html", figures=tmp_path / "figures", workspace=trained)
    command = [sys.executable, "-m", "adtune", "report", "--out", "sent.html", "--figures", "figures"]
    environment = os.environ | {"ADTUNE_WORKSPACE": str(trained), "PYTHONHASHSEED": "1"}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
