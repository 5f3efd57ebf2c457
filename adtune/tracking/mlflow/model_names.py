"""Giving each search a registered model that no other search writes to."""

import uuid
from contextlib import suppress

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from adtune.tracking.mlflow.destination import WORKSPACE_STORE
from adtune.tracking.mlflow.model_records import registration_of
from adtune.tracking.mlflow.runs import SEARCH_TAG
from adtune.workspace.searches.ledger import Ledger

OWNER_TAG = "adtune.owner"
MODEL_TAG = "adtune.model"  # On a test's run: the URI of its version.
_IN_WORKSPACE = "workspace-"


def usual_name(ledger: Ledger) -> str:
    return f"adtune-{ledger.search.name}"


def claim_name(client: MlflowClient, store: str, ledger: Ledger) -> str:
    """The usual name if this search was the first to ask for it, or else that name with a suffix."""
    usual, owner = usual_name(ledger), registration_of(ledger).owner
    suffixed = f"{usual}-{owner[:8]}"
    if store == WORKSPACE_STORE:  # A copy of the workspace has a copy of this store.
        owner, suffixed = _IN_WORKSPACE + ledger.search.id, f"{usual}-{ledger.search.id[:8]}"
    if _owner(client, suffixed) == owner:
        return suffixed
    holder = _create(client, usual, owner)
    if holder is None and _registered_by(client, usual) == {ledger.search.id}:  # Before owners were tagged
        client.set_registered_model_tag(usual, OWNER_TAG, owner)
        return usual
    if holder != owner and store == WORKSPACE_STORE and (holder is None or holder.startswith(_IN_WORKSPACE)):
        _rename(client, usual, f"{usual}-earlier-{uuid.uuid4().hex[:8]}")  # Its search has been deleted.
        holder = _create(client, usual, owner)
    if holder == owner:
        return usual
    if _create(client, suffixed, owner) != owner:
        raise MlflowException(f"the registered models {usual} and {suffixed} belong to others")
    return suffixed


def _create(client: MlflowClient, name: str, owner: str) -> str | None:
    """Returns the model's owner. It is made with its tag in one step, so only one of two rivals wins."""
    try:
        client.create_registered_model(name, {OWNER_TAG: owner}, "For research, not diagnosis.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return _owner(client, name)
    return owner


def _owner(client: MlflowClient, name: str) -> str | None:
    try:
        return client.get_registered_model(name).tags.get(OWNER_TAG)
    except MlflowException as error:
        _raise_unless_hidden(error)
        return None


def _registered_by(client: MlflowClient, name: str) -> set[str | None]:
    """The ids of the searches whose models are its versions. None stands for any that cannot be read."""
    searches: set[str | None] = set()
    for version in client.search_model_versions(f"name = '{name}'"):
        try:
            if version.run_id:
                searches.add(client.get_run(version.run_id).data.tags.get(SEARCH_TAG))
        except MlflowException as error:
            _raise_unless_hidden(error)
            searches.add(None)
    return searches


def _rename(client: MlflowClient, name: str, new_name: str) -> None:
    """It keeps its versions and its alias."""
    client.rename_registered_model(name, new_name)
    for version in client.search_model_versions(f"name = '{new_name}'"):
        with suppress(MlflowException):  # The run has been deleted.
            if version.run_id:
                client.set_tag(version.run_id, MODEL_TAG, f"models:/{new_name}/{version.version}")


def _raise_unless_hidden(error: MlflowException) -> None:
    if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED"):
        raise error
