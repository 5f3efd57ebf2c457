"""``--tracking-uri`` against the server of cluster/mlflow: a real MLflow, with sign-in, on PostgreSQL."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import requests

from adtune.tracking.mirror import Mirror, publish
from adtune.workspace.ledger_records import Links
from adtune.workspace.sharing import report_file

SERVE = Path(__file__).parents[2] / "cluster/mlflow/serve.sh"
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


def test_a_search_outlives_an_outage_and_is_caught_up_once_it_can_sign_in(
    workspace, new_ledger, trial_record, report_epoch, database, tmp_path, request, monkeypatch, caplog
):
    free_port, running, eventually = map(request.getfixturevalue, ("free_port", "running", "eventually"))
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(tmp_path),
        "DATABASE_URI": database,
        "ARTIFACTS": str(tmp_path / "artifacts"),
        "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD,
        "MLFLOW_PORT": str(port),
        "MLFLOW_WORKERS": "1",
    }

    def statuses():
        answer = requests.post(
            f"{uri}/api/2.0/mlflow/runs/search", json={"experiment_ids": ["1"]}, auth=("admin", PASSWORD)
        )
        return sorted(
            (run["info"]["run_name"], run["info"]["status"]) for run in answer.json().get("runs", [])
        )

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    ledger = new_ledger()
    ledger.end_trial(trial_record(1), None)
    with Mirror(workspace, uri) as mirror:
        mirror.search_started(ledger, Links())
        report_epoch(mirror, 1, 3, 0.7)
        assert "does not answer" in eventually(lambda: caplog.text)
        with running(["bash", SERVE], env=environment, cwd=tmp_path):
            eventually(lambda: ("mci_nc trial 1 (synthetic)", "FINISHED") in statuses())
            assert requests.get(f"{uri}/api/2.0/mlflow/experiments/get?experiment_id=1").status_code == 401
        ledger.end_trial(trial_record(2, "pruned"), None)
        report_file(ledger).write_text("the report")

    with running(["bash", SERVE], env=environment, cwd=tmp_path):
        eventually(statuses)
        monkeypatch.delenv("MLFLOW_TRACKING_PASSWORD")
        publish(workspace, ledger)
        assert "wants a valid MLFLOW_TRACKING_USERNAME" in caplog.messages[-1]
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
        publish(workspace, ledger)
        assert [status for _, status in statuses()] == ["KILLED", "FINISHED", "KILLED"]
    assert [path.read_text() for path in tmp_path.glob("artifacts/**/report.html")] == ["the report"]
    assert not (workspace.root / "mlflow").exists()
