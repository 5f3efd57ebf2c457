"""Calibrated predictions for scans' files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adtune.cohorts.recipe import PreparedScan
from adtune.cohorts.records import Note
from adtune.errors import InputError
from adtune.evaluation.model import Prediction
from adtune.evaluation.prediction import apply_to_files, list_scans, open_predictor
from adtune.reporting.spreadsheet import check_csv_destination, write_csv
from adtune.workspace.root import PathLike

_FIRST_COLUMNS = ("path", "label")


@dataclass(frozen=True)
class Predictions:
    """``synthetic`` says that the model was trained on synthetic scans, or that a scan is one."""

    search: str
    task: str
    synthetic: bool
    predictions: tuple[Prediction, ...]
    skipped: tuple[Note, ...]


def predict(
    scans: PathLike | Iterable[PathLike],
    *,
    search: str | None = None,
    model: PathLike | None = None,
    skip_unusable: bool = False,
    csv: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Predictions:
    """Score files, or the scans in folders, with a search's winner or with an exported ``model``.

    The probabilities hold where the classes are equally common. A scan that is unlike the training scans
    is an error, unless ``skip_unusable``. A sealed scan counts as an opening of the test set.
    """
    if csv:
        check_csv_destination(Path(csv).expanduser(), _FIRST_COLUMNS)
    paths = list_scans(scans)
    if not paths:
        raise InputError("Give at least one scan, or a folder of them.")
    predictor = open_predictor("predict", search=search, folder=model, workspace=workspace)
    card = predictor.model.card

    def work(path: Path, scan: PreparedScan) -> tuple[Prediction, np.ndarray, bool]:
        return predictor.model.prediction(path, scan.volume), scan.signature, scan.synthetic

    done, skipped = apply_to_files(predictor.model, work, paths, skip_unusable=skip_unusable)
    bare, signatures, phantoms = zip(*done.values(), strict=True)
    predictions = predictor.marked(bare, np.array(signatures))
    synthetic = card.synthetic or any(phantoms)
    if csv:
        header = (*_FIRST_COLUMNS, *card.classes, "trained_on", "sealed", "synthetic")
        rows = [
            (each.path, each.label, *each.probabilities.values(), each.trained_on, each.sealed, synthetic)
            for each in predictions
        ]
        write_csv(Path(csv).expanduser(), header, rows)
    return Predictions(card.search, card.task, synthetic, predictions, skipped)
