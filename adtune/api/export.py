"""Writing a search's model as a folder that works without the workspace."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from adtune.errors import InputError
from adtune.inference.model import MODEL_FILES, Model, model_in_use
from adtune.inference.model_name import ModelName
from adtune.outputs import check_folder, writing
from adtune.workspace.root import PathLike, open_workspace
from adtune.workspace.searches.ledger import open_ledger


@dataclass(frozen=True)
class Export:
    """``user_files`` says whether the folder holds the "template" or the "mask" that the import was given."""

    path: Path
    search: str
    task: str
    trial: int
    model: ModelName
    synthetic: bool
    anonymous: bool
    user_files: tuple[str, ...]


def export(
    out: PathLike,
    *,
    search: str | None = None,
    trial: int | None = None,
    anonymous: bool = True,
    force: bool = False,
    workspace: PathLike | None = None,
) -> Export:
    """Write a search's model as a folder that ``predict`` can use anywhere. It never holds a scan or an id.

    Args:
        out: A new or empty folder.
        search: The search's name. Default: the latest search.
        trial: The winner or a tested trial, by number. Default: the one tested last, else the winner.
        anonymous: If False, the model can recognise its training scans, and so can whoever has the folder.
        force: Replace a model that is in the folder.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        The folder's ``path``, and the ``search`` and ``trial`` that the model is from.

    Example:
        >>> adtune.export("my-model", search="ad_nc", workspace="study")
        >>> adtune.predict("scan.nii.gz", model="my-model")
    """
    home = open_workspace(workspace)
    ledger = open_ledger(home, search)
    model = model_in_use(home, ledger, trial)
    folder = Path(out).expanduser().resolve()
    check_folder(folder, "FOLDER")
    # A model is shared as a whole folder, with whatever else lies in it.
    if others := sorted({file.name for file in folder.glob("[!.]*")} - MODEL_FILES):
        raise InputError(
            f"{folder} holds {others[0]}, which is no part of a model. Give a new or empty folder."
        )
    _write(model, folder, anonymous=anonymous, force=force)
    card, user_files = model.card, model.preparation.user_files
    return Export(
        folder, card.search, card.task, card.trial, model.name, card.synthetic, anonymous, user_files
    )


def _write(model: Model, folder: Path, *, anonymous: bool, force: bool) -> None:
    with writing(force=force) as outputs:
        with tempfile.TemporaryDirectory(dir=outputs.draft(folder / "model.json").parent) as scratch:
            model.save(Path(scratch), sketches=not anonymous)
            names = {file.name for file in Path(scratch).iterdir()}
            for name in names:
                Path(scratch, name).rename(outputs.draft(folder / name))
        for file in (folder / name for name in MODEL_FILES - names):
            if file.exists():
                outputs.remove(file)
