"""``--tracking-uri`` against the server of cluster/mlflow: a real MLflow, with sign-in, on PostgreSQL."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests

import adtune
from adtune.tracking.mlflow.destination import save_destination
from adtune.tracking.mlflow.mirror import Mirror
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger
from adtune.workspace.searches.records import Links

SERVE = Path(__file__).parents[3] / "cluster/mlflow/serve.sh"
PASSWORD = "only-for-this-test"
# Debian keeps the server's programs off the PATH.
INITDB = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None) or shutil.which("initdb")

pytestmark = pytest.mark.skipif(not INITDB, reason="PostgreSQL is not installed")


@pytest.fixture
def database(free_port):
    programs, port = Path(INITDB).parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"check": True, "cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        subprocess.run([programs / "initdb", "--no-sync", "-A", "trust", "-U", "mlflow", folder], **options)
        control = [programs / "pg_ctl", "--wait", "-D", folder]
        subprocess.run([*control, "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}", "start"], **options)
        yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"
        subprocess.run([*control, "-m", "immediate", "stop"], **options)


@pytest.fixture
def server_environment(database, tmp_path, free_port):
    return os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(tmp_path),
        "DATABASE_URI": database,
        "ARTIFACTS": str(tmp_path / "artifacts"),
        "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD,
        "MLFLOW_PORT": str(free_port()),
        "MLFLOW_WORKERS": "1",
    }


def test_a_search_is_caught_up_once_the_server_is_up_and_lets_it_sign_in(
    trained, imported, train, server_environment, report_epoch, running, eventually, tmp_path, monkeypatch,
    caplog,
):  # fmt: skip
    uri = f"http://127.0.0.1:{server_environment['MLFLOW_PORT']}"
    api, admin = f"{uri}/api/2.0/mlflow", ("admin", PASSWORD)

    def statuses():
        answer = requests.post(f"{api}/runs/search", json={"experiment_ids": ["1"]}, auth=admin).json()
        return {run["info"]["run_name"]: run["info"]["status"] for run in answer.get("runs", [])}

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    workspace = open_workspace(trained)
    ledger = open_ledger(workspace)
    with ExitStack() as until_the_end:
        with Mirror(workspace, uri) as mirror:
            mirror.search_started(ledger, Links())
            report_epoch(mirror, 1, 1, 0.7)
            eventually(lambda: "the server does not answer" in caplog.text)
            until_the_end.enter_context(running(["bash", SERVE], env=server_environment, cwd=tmp_path))
            eventually(lambda: statuses().get("ad_nc trial 1 (synthetic)") == "FINISHED")

        monkeypatch.delenv("MLFLOW_TRACKING_PASSWORD")
        adtune.evaluate(workspace=trained)
        assert "wants a valid MLFLOW_TRACKING_USERNAME" in caplog.messages[-1]
        assert len(statuses()) == 2

        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
        adtune.report(workspace=trained)
        assert list(statuses().values()) == ["FINISHED"] * 3
        assert requests.get(f"{api}/registered-models/alias?name=adtune-ad_nc&alias=final", auth=admin).ok

        user = {"username": "colleague", "password": PASSWORD}
        requests.post(f"{api}/users/create", json=user, auth=admin).raise_for_status()
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "colleague")
        save_destination(train(imported, epochs=1), uri)
        theirs = adtune.evaluate(workspace=imported).mlflow_model
        models = requests.get(f"{api}/registered-models/search", auth=admin).json()["registered_models"]
        assert [f"models:/{each['name']}@final" for each in models] == ["models:/adtune-ad_nc@final", theirs]
        assert [each["aliases"] for each in models] == [[{"alias": "final", "version": "1"}]] * 2
    assert {"report.html", "MLmodel"} <= {path.name for path in tmp_path.glob("artifacts/**/*")}
    assert not (trained / "mlflow").exists()
