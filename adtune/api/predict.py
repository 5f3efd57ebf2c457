"""Calibrated predictions for scans' files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from adtune.api.csv_output import CsvOutput
from adtune.cohorts.preparation.steps import PreparedScan
from adtune.cohorts.records import Note
from adtune.errors import InputError
from adtune.inference.model import Prediction
from adtune.inference.model_name import ModelName
from adtune.inference.prediction import apply_to_files, list_scans, open_predictor
from adtune.workspace.root import PathLike
from adtune.workspace.sketches import ScanQuery


@dataclass(frozen=True)
class Predictions:
    """``synthetic`` says that the model was trained on synthetic scans, or that a scan is one."""

    search: str
    task: str
    model: ModelName
    synthetic: bool
    predictions: tuple[Prediction, ...]
    skipped: tuple[Note, ...]


def predict(
    scans: PathLike | Iterable[PathLike],
    *,
    search: str | None = None,
    trial: int | None = None,
    model: PathLike | None = None,
    skip_unusable: bool = False,
    csv: PathLike | None = None,
    force: bool = False,
    workspace: PathLike | None = None,
) -> Predictions:
    """Give each scan a label and calibrated probabilities, which hold where the classes are equally common.

    Scans are prepared as the cohort's were. A scan of the sealed test set counts as an opening of it.

    Args:
        scans: One or more scan files, or folders of them.
        search: The search's name. Default: the latest search.
        trial: The winner or a tested trial, by number. Default: the one tested last, else the winner.
        model: A folder that ``export`` wrote, in place of a search.
        skip_unusable: Leave out scans that are damaged or unlike the training scans, instead of refusing.
        csv: A file to write the predictions to.
        force: Replace files that exist with other content.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        ``predictions``, each with its ``path``, ``label`` and ``probabilities``, and the scans ``skipped``.

    Example:
        >>> adtune.predict("new-scans/", search="ad_nc", workspace="study").predictions[0].probabilities
    """
    paths = list_scans(scans)
    if not paths:
        raise InputError("Give at least one scan, or a folder of them.")
    predictor = open_predictor("predict", search=search, trial=trial, folder=model, workspace=workspace)
    card = predictor.model.card
    header = ("path", "label", *card.classes, "trained_on", "sealed", "synthetic", "search", "trial")
    table = CsvOutput(csv, header, force=force)

    def work(path: Path, scan: PreparedScan) -> tuple[Prediction, ScanQuery, bool]:
        return predictor.model.prediction(path, scan.volume), predictor.query(scan), scan.synthetic

    done, skipped = apply_to_files(predictor.model, work, paths, skip_unusable=skip_unusable)
    bare, queries, phantoms = zip(*done.values(), strict=True)
    synthetic = card.synthetic or any(phantoms)
    with predictor.opening.rollback_on_error():
        predictions = predictor.marked(bare, queries)
        about = (synthetic, card.search, card.trial)
        table.write(
            (each.path, each.label, *each.probabilities.values(), each.trained_on, each.sealed, *about)
            for each in predictions
        )
    return Predictions(card.search, card.task, predictor.model.name, synthetic, predictions, skipped)
