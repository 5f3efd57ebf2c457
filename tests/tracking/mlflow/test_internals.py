"""What adtune relies on in MLflow beyond its documented API.

When one of these fails under a new MLflow, mend adtune/tracking/mlflow/internals.py before raising the cap
in pyproject.toml.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl

import mlflow
import pytest

from adtune.tracking.mlflow import destination, internals, server

CHANGED = f"MLflow {mlflow.__version__} differs from what adtune/tracking/mlflow/internals.py expects"

# The app takes its stores from the environment, once in a process.
SERVE = """
import json, sys
from pathlib import Path
from starlette.testclient import TestClient
from adtune.tracking.mlflow.internals import server_app

app = server_app(sys.argv[1], Path("served"))
client, api = TestClient(app, base_url="http://127.0.0.1"), "/api/2.0/mlflow"
client.post(f"{api}/experiments/create", json={"name": "served"}).raise_for_status()
client.post(f"{api}/registered-models/create", json={"name": "served"}).raise_for_status()
routes = {
    path: [tag for method in methods.values() for tag in method.get("tags", [])]
    for path, methods in app.openapi()["paths"].items()
}
print(json.dumps([path for path, tags in routes.items() if "assistant" in f"{path} {tags}".lower()]))
"""


@pytest.fixture(scope="module")
def store_once(tmp_path_factory):
    """A store with a registered model, whose artifacts are in a folder named "before"."""
    folder = tmp_path_factory.mktemp("store")
    client = client_of(folder / "mlflow.db")
    run = client.create_run(client.create_experiment("ours", (folder / "before").as_uri())).info
    client.create_registered_model("ours")
    client.create_model_version("ours", f"{run.artifact_uri}/model", run.run_id)
    return folder / "mlflow.db"


@pytest.fixture
def database(store_once, tmp_path):
    return Path(shutil.copy(store_once, tmp_path))


@pytest.fixture(scope="module")
def page_scripts():
    scripts = (Path(mlflow.__file__).parent / "server").rglob("static/js/*.js")
    return b"".join(path.read_bytes() for path in scripts)


def client_of(database):
    return mlflow.MlflowClient(f"sqlite:///{database}", f"sqlite:///{database}")


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return "\n".join(connection.iterdump())


def test_a_store_has_the_tables_by_which_it_is_recognised(database):
    with closing(sqlite3.connect(database)) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    assert tables >= internals.STORE_TABLES, CHANGED


def test_moving_the_artifacts_leaves_no_old_path_in_any_table(database):
    assert dump(database).count("/before") == len(internals.ARTIFACT_COLUMNS), CHANGED
    internals.move_artifacts(database, "/before", "/after")
    assert "/before" not in dump(database), CHANGED
    assert "/after/" in client_of(database).get_model_version_download_uri("ours", "1"), CHANGED


def test_the_app_serves_the_given_store_and_keeps_its_assistant_under_one_path(database, tmp_path):
    command = [sys.executable, "-c", SERVE, f"sqlite:///{database}"]
    ended = subprocess.run(
        command, cwd=tmp_path, env=destination.mlflow_environment(), capture_output=True, text=True
    )
    assert ended.returncode == 0, f"{CHANGED}:\n{ended.stderr}"
    client = client_of(database)
    experiment = client.get_experiment_by_name("served")
    assert experiment and experiment.artifact_location.startswith((tmp_path / "served").as_uri()), CHANGED
    assert "served" in [model.name for model in client.search_registered_models()], CHANGED
    assistant = json.loads(ended.stdout.splitlines()[-1])
    assert assistant and all(internals.ASSISTANT_ROUTES in path for path in assistant), CHANGED


def test_the_pages_know_the_tags_and_the_query(page_scripts):
    [(view, state)] = internals.view_tag([]).items()
    query = dict(parse_qsl(internals.RUNS_PAGE.partition("?")[2]))
    prefix, _, name = view.rpartition(".")
    assert name == query["viewStateShareKey"]
    words = [*internals.KIND_TAG, *internals.KIND_TAG.values(), prefix, *json.loads(state), *query]
    assert [word for word in [*words, query["workflowType"]] if word.encode() not in page_scripts] == [], (
        CHANGED
    )


def test_mlflow_has_every_variable_that_is_set_for_it(monkeypatch):
    """It would ignore one that it has renamed, and with it a choice such as no telemetry."""
    monkeypatch.setattr("os.environ", {})
    ours = destination.mlflow_environment() | server._SETTINGS
    assert [name for name in ours if not hasattr(mlflow.environment_variables, name)] == [], CHANGED
