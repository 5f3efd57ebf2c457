"""Which MLflow store a search is mirrored to. Nothing here imports MLflow."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from adtune.errors import InputError
from adtune.tracking.mlflow.internals import STORE_TABLES
from adtune.workspace.files import read_json, reading, write_json
from adtune.workspace.searches.ledger import Ledger

HOST = "127.0.0.1"
EXPERIMENT = "adtune"

OFF = "none"
SQLITE = "sqlite:///"
# Relative to the workspace, where MLflow's processes run. So the workspace's path needs no escaping.
WORKSPACE_STORE = SQLITE + "mlflow/mlflow.db"


def check_uri(uri: str) -> str:
    """The URI in the form that is stored, which does not depend on the working directory."""
    if uri.lower() == OFF:
        return OFF
    if uri.startswith(SQLITE) and uri != SQLITE:
        database = Path(uri.removeprefix(SQLITE)).expanduser().resolve()
        if database.exists() and not _is_store(database):
            raise InputError(
                f"--tracking-uri names {database}, which exists and is not an MLflow database. "
                "Name a new file."
            )
        return SQLITE + str(database)
    if not _is_web_address(uri):
        raise InputError(
            "--tracking-uri must be an MLflow server's address, such as http://127.0.0.1:5000, "
            f"or {SQLITE}FILE, or '{OFF}'. A database server is reached through an MLflow server."
        )
    if "@" in urlsplit(uri).netloc:
        raise InputError(
            "--tracking-uri is stored with the search, so it must not hold a password. "
            "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD instead."
        )
    return uri.rstrip("/")


def _is_store(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    except sqlite3.Error:
        return False
    return not tables or tables >= STORE_TABLES


def _is_web_address(uri: str) -> bool:
    try:
        parts = urlsplit(uri)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def save_destination(ledger: Ledger, uri: str) -> None:
    write_json(ledger.folder / "tracking.json", {"uri": uri})


def destination_of(ledger: Ledger) -> str:
    path = ledger.folder / "tracking.json"
    with reading(
        path, "Run the search again with --tracking-uri, or delete it to use the workspace's store."
    ):
        return read_json(path)["uri"] if path.exists() else WORKSPACE_STORE


def private_folder(folder: Path) -> Path:
    """MLflow's reports and models are readable by all, and so is a workspace folder that the user made."""
    folder.mkdir(mode=0o700, exist_ok=True)
    with suppress(PermissionError):  # It is someone else's, or its disk has no permissions.
        folder.chmod(0o700)
    return folder


def mlflow_environment() -> dict[str, str]:
    """For MLflow's processes: no telemetry, and a server that does not answer is given up on quickly."""
    return {
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
        **os.environ,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
        # A request sent twice could make a run twice. The writer looks at the store before it tries again.
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        # A pooled connection would go on using a SQLite file that was deleted.
        "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
    }
