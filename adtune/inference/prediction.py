"""Applying a model to scans' files, and noticing those that it trained on or that are sealed."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from adtune.cohorts.identity.same_person import Gallery
from adtune.cohorts.io.discovery import find_scans
from adtune.cohorts.io.scans import FORMAT_NAMES
from adtune.cohorts.parallel import try_each
from adtune.cohorts.preparation.steps import PreparedScan
from adtune.cohorts.records import Note, refuse
from adtune.errors import InputError
from adtune.inference.model import Model, Prediction, model_in_use
from adtune.workspace.openings import Opening
from adtune.workspace.root import PathLike, Workspace, find_workspace, open_workspace
from adtune.workspace.searches.ledger import Ledger, open_ledger
from adtune.workspace.sketches import ScanQuery

Result = TypeVar("Result")


@dataclass(frozen=True)
class Predictor:
    """A model in use by one command. ``ledger`` is None for an exported model."""

    model: Model
    workspace: Workspace
    ledger: Ledger | None
    opening: Opening
    galleries: Sequence[Gallery]

    @classmethod
    def of(cls, model: Model, workspace: Workspace, ledger: Ledger | None, command: str) -> "Predictor":
        opening = Opening(workspace, command, [model.card.search])
        trained = model.load_training_scans()
        own = [trained.gallery] if trained and trained.gallery else []
        return cls(model, workspace, ledger, opening, [*own, *opening.load_galleries().values()])

    def query(self, scan: PreparedScan) -> ScanQuery:
        return ScanQuery.of(scan, self.model.preparation.grid, self.galleries)

    def marked(
        self, predictions: Sequence[Prediction], queries: Sequence[ScanQuery]
    ) -> tuple[Prediction, ...]:
        """Mark training and sealed scans, and record the opening. Call this before showing any of them."""
        sealed = self.opening.record_scans(queries)
        trained = self.model.trained_on(queries)
        return tuple(
            replace(prediction, trained_on=trained[index], sealed=index in sealed)
            for index, prediction in enumerate(predictions)
        )


def open_predictor(
    command: str,
    *,
    search: str | None,
    trial: int | None,
    folder: PathLike | None,
    workspace: PathLike | None,
) -> Predictor:
    """A search's model, or the one in ``folder``. Either way the workspace's seal is watched."""
    if folder is None:
        home = open_workspace(workspace)
        ledger = open_ledger(home, search)
        model = model_in_use(home, ledger, trial)
    elif search is None and trial is None:
        home, ledger, model = find_workspace(workspace), None, Model.load(folder)
    else:
        raise InputError("--model names an exported model, so --search and --trial have no use with it.")
    return Predictor.of(model, home, ledger, command)


def list_scans(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files as they are, and in place of each folder the scans below it."""
    scans = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder.")
        found = list(find_scans(path)) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: this folder holds no scans ({FORMAT_NAMES}).")
        scans += found
    return scans


def apply_to_files(
    model: Model, work: Callable[[Path, PreparedScan], Result], paths: Sequence[Path], *, skip_unusable: bool
) -> tuple[dict[int, Result], tuple[Note, ...]]:
    """What ``work`` gives for each usable scan, by its position, and notes on the others. Uses all cores."""
    done, unusable = try_each(
        lambda index: work(paths[index], model.preparation.prepare(paths[index])),
        range(len(paths)),
        "Scoring",
    )
    if not done:
        refuse(unusable)
    elif not skip_unusable:
        refuse(unusable, "To score the other scans all the same, give --skip-unusable.")
    return dict(done), tuple(unusable)
