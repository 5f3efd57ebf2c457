"""Logging a search's tested models with their runs, and registering them."""

import tempfile
from importlib.metadata import requires
from pathlib import Path

from mlflow import MlflowClient

from adtune.tracking.mlflow.model_names import MODEL_TAG, claim_name, usual_name
from adtune.tracking.mlflow.model_records import record_models
from adtune.tracking.mlflow.runs import StoredRun
from adtune.tracking.mlflow.trial_content import search_tags
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger

ALIAS = "final"


def register_models(
    client: MlflowClient, store: str, workspace: Workspace, ledger: Ledger, runs: dict[int, StoredRun]
) -> None:
    """``runs`` are those of the tested trials, the latest last. What an interruption left is completed."""
    name, tags = claim_name(client, store, ledger), search_tags(ledger.search)
    # Copies of a workspace share their runs, so each keeps its models in a folder of its own.
    folder = "model" + name.removeprefix(usual_name(ledger))
    description = "Trained on synthetic scans." if ledger.search.synthetic else None
    versions = {each.run_id: each.version for each in client.search_model_versions(f"name = '{name}'")}
    for trial, run in runs.items():
        if run.id not in versions:
            _log_model(client, workspace, ledger, trial, run.id, folder)
            source = f"{client.get_run(run.id).info.artifact_uri}/{folder}"
            created = client.create_model_version(name, source, run.id, tags, description=description)
            versions[run.id] = created.version
    uris = {trial: f"models:/{name}/{versions[run.id]}" for trial, run in runs.items()}
    latest = next(reversed(runs))
    client.set_registered_model_alias(name, ALIAS, versions[runs[latest].id])
    for trial, run in runs.items():
        if run.tags.get(MODEL_TAG) != uris[trial]:
            client.set_tag(run.id, MODEL_TAG, uris[trial])
    record_models(ledger, store, uris | {latest: f"models:/{name}@{ALIAS}"})


def _log_model(
    client: MlflowClient, workspace: Workspace, ledger: Ledger, trial: int, run_id: str, folder: str
) -> None:
    import mlflow.pyfunc

    from adtune.inference.model import load_model

    model = load_model(workspace, ledger, trial)
    # adtune itself is not listed: an installer would look for that name on PyPI, where it is not ours.
    requirements = [each for each in requires("adtune") or [] if "extra ==" not in each]
    with tempfile.TemporaryDirectory() as scratch:
        saved, flavour = Path(scratch, "adtune_model"), Path(scratch, "pyfunc")
        model.save(saved)
        mlflow.pyfunc.save_model(
            str(flavour),
            loader_module="adtune.tracking.pyfunc",
            data_path=str(saved),
            pip_requirements=requirements,
            metadata=search_tags(ledger.search),
        )
        client.log_artifacts(run_id, str(flavour), folder)
    if files := model.preparation.user_files:  # This process's output reaches the user as warnings.
        print(
            f"The model in MLflow holds the {' and the '.join(files)} that you gave to the import.",
            flush=True,
        )
