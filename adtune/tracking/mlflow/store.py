"""Opening an MLflow store, and adtune's experiment in it."""

import os
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from adtune.tracking.mlflow.destination import EXPERIMENT, SQLITE, WORKSPACE_STORE, private_folder
from adtune.tracking.mlflow.internals import KIND_TAG, move_artifacts, view_tag
from adtune.workspace.files import replacing

_VIEW_COLUMNS = (
    *(f"metrics.`{name}`" for name in ("corrected_balanced_accuracy", "corrected_auc", "test_auc", "auc")),
    "tags.`adtune.state`",
    *(f"params.`{name}`" for name in ("model", "filter", "feature_maps", "depth", "learning_rate")),
)
_EXPERIMENT_TAGS = KIND_TAG | view_tag(_VIEW_COLUMNS)


def open_store(uri: str) -> tuple[MlflowClient, str]:
    """A client and the experiment's id. ``WORKSPACE_STORE`` needs the workspace as working directory."""
    artifacts = None
    if uri.startswith(SQLITE):
        database = Path(uri.removeprefix(SQLITE))
        artifacts = (database.parent / "artifacts").resolve().as_uri()
        if uri == WORKSPACE_STORE:
            private_folder(database.parent)
        _create_database(database)
        (database.parent / "artifacts").mkdir(mode=0o700, exist_ok=True)
    client = MlflowClient(tracking_uri=uri, registry_uri=uri)
    name = EXPERIMENT if uri == WORKSPACE_STORE else os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
    experiment = _experiment(client, name, artifacts)
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    if uri == WORKSPACE_STORE and experiment.artifact_location != artifacts:
        move_artifacts(database, experiment.artifact_location, str(artifacts))
    return client, experiment.experiment_id


def _create_database(database: Path) -> None:
    """MLflow builds its tables in many steps, which a kill or a second search would leave half done."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{database}.lock"):
        if not database.exists() or database.stat().st_size == 0:
            with replacing(database) as partial:
                MlflowClient(tracking_uri=f"{SQLITE}{database.parent / partial.name}").search_experiments()


def _experiment(client: MlflowClient, name: str, artifacts: str | None) -> Experiment:
    if experiment := client.get_experiment_by_name(name):
        return experiment
    try:
        return client.get_experiment(client.create_experiment(name, artifacts, _EXPERIMENT_TAGS))
    except MlflowException:
        if experiment := client.get_experiment_by_name(name):  # Another search was quicker.
            return experiment
        raise
