"""Everything that adtune takes from MLflow beyond its documented API. Importing this does not import MLflow.

tests/tracking/mlflow/test_internals.py checks each item against the MLflow that is installed.
"""

import json
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from starlette.types import ASGIApp

# No call tells whether a file is a store: MLflow would add its tables to any database.
STORE_TABLES = {"experiments", "runs", "alembic_version"}
ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
# No setting turns off the assistant, through which a visitor could run programs.
ASSISTANT_ROUTES = "/mlflow/assistant"
# Without this tag and this query, MLflow's pages open on their views for language models.
KIND_TAG = {"mlflow.experimentKind": "custom_model_development"}
RUNS_PAGE = "#/experiments/{}/runs?workflowType=machine_learning&viewStateShareKey=scores"


def view_tag(columns: Sequence[str]) -> dict[str, str]:
    """The experiment's tag that chooses the columns of ``RUNS_PAGE``. Only MLflow's pages can save a view."""
    return {"mlflow.sharedViewState.scores": json.dumps({"selectedColumns": columns})}


def move_artifacts(database: Path, old: str, new: str) -> None:
    """MLflow keeps absolute paths and has no call to change them, but a workspace can be moved or copied."""
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, column in ARTIFACT_COLUMNS:
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def server_app(store: str, artifacts: Path) -> ASGIApp:
    """What ``mlflow server`` serves. That command can take neither our socket nor our sign-in."""
    from mlflow.server import constants
    from mlflow.server.fastapi_app import create_fastapi_app

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = store
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifacts.resolve().as_uri()
    return create_fastapi_app()
