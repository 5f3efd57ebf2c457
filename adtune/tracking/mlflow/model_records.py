"""A search's own record of its registered models. Nothing here imports MLflow.

A store outside the workspace is shared, so each model there is tagged with its owner. A copy of a workspace
is another owner, since it can go on to test other models. A workspace that was only moved is the same one.
"""

import hashlib
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from adtune.tracking.mlflow.destination import destination_of
from adtune.workspace.files import write_json
from adtune.workspace.searches.ledger import Ledger


@dataclass(frozen=True)
class Registration:
    """``models`` has each tested trial's URI, by store."""

    owner: str
    place: str
    inode: int
    models: dict[str, dict[int, str]] = field(default_factory=dict)


def registration_of(ledger: Ledger) -> Registration:
    place, inode = f"{socket.gethostname()}:{ledger.folder.resolve()}", ledger.folder.stat().st_ino
    with suppress(FileNotFoundError, ValueError):  # Unless the workspace has moved, it is derived again.
        kept = TypeAdapter(Registration).validate_json(_file(ledger).read_bytes())
        if kept.place == place or kept.inode == inode:
            return replace(kept, place=place, inode=inode)
    owner = hashlib.sha256(ascii((ledger.search.id, place, inode)).encode()).hexdigest()[:32]
    return Registration(owner, place, inode)


def record_models(ledger: Ledger, store: str, models: dict[int, str]) -> None:
    kept = registration_of(ledger)
    write_json(_file(ledger), asdict(replace(kept, models=kept.models | {store: models})))


def model_uri(ledger: Ledger, trial: int) -> str | None:
    """In the store that the search is mirrored to. None unless the trial's model was registered there."""
    return registration_of(ledger).models.get(destination_of(ledger), {}).get(trial)


def _file(ledger: Ledger) -> Path:
    return ledger.folder / "registration.json"
