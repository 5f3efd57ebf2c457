"""Writing a search's model as a folder that works without the workspace."""

from dataclasses import dataclass
from pathlib import Path

from adtune.errors import InputError
from adtune.evaluation.model import load_model
from adtune.reporting.destinations import check_writable
from adtune.workspace.ledger import open_ledger
from adtune.workspace.root import PathLike, open_workspace


@dataclass(frozen=True)
class Export:
    path: Path
    search: str
    task: str
    trial: int
    synthetic: bool


def export(
    out: PathLike, *, search: str | None = None, anonymous: bool = False, workspace: PathLike | None = None
) -> Export:
    """Write the winner to the new or empty folder ``out``, for ``predict(model=out)``.

    The folder never holds a scan or an id. An ``anonymous`` one cannot recognise its training scans either.
    """
    home = open_workspace(workspace)
    model = load_model(home, open_ledger(home, search))
    folder = Path(out).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Give a new or empty folder.")
    check_writable(folder, "The folder")
    model.save(folder, sketches=not anonymous)
    card = model.card
    return Export(folder, card.search, card.task, card.trial, card.synthetic)
