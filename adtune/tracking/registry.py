"""Logging a search's model with a run, and registering it."""

import tempfile
from importlib.metadata import requires
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from adtune.tracking.trial_content import search_tags
from adtune.workspace.ledger import Ledger
from adtune.workspace.root import Workspace

ALIAS = "final"


def register_model(
    client: MlflowClient, workspace: Workspace, ledger: Ledger, trial: int, run_id: str
) -> str:
    """Returns the version's URI. After an interruption it completes what is there."""
    name, tags = f"adtune-{ledger.search.name}", search_tags(ledger.search)
    try:
        client.create_registered_model(name, description="For research, not diagnosis.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    if versions := client.search_model_versions(f"run_id = '{run_id}'"):
        version = versions[0].version
    else:
        _log_model(client, workspace, ledger, trial, run_id)
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        description = "Trained on synthetic scans." if ledger.search.synthetic else None
        version = client.create_model_version(name, source, run_id, tags, description=description).version
    client.set_registered_model_alias(name, ALIAS, version)
    return f"models:/{name}/{version}"


def _log_model(client: MlflowClient, workspace: Workspace, ledger: Ledger, trial: int, run_id: str) -> None:
    import mlflow.pyfunc

    from adtune.evaluation.model import load_model

    # adtune itself is not listed: an installer would look for that name on PyPI, where it is not ours.
    requirements = [each for each in requires("adtune") or [] if "extra ==" not in each]
    with tempfile.TemporaryDirectory() as scratch:
        model, flavour = Path(scratch, "adtune_model"), Path(scratch, "pyfunc")
        load_model(workspace, ledger, trial).save(model)
        mlflow.pyfunc.save_model(
            str(flavour),
            loader_module="adtune.tracking.pyfunc",
            data_path=str(model),
            pip_requirements=requirements,
            metadata=search_tags(ledger.search),
        )
        client.log_artifacts(run_id, str(flavour), "model")
