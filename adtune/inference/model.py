"""A model: a trial's fold networks, with all it takes to turn a scan's file into calibrated probabilities.

As a folder:

    model.json                          the Card
    weights.safetensors                 every fold's weights and input normalisation
    preparation.json, preparation.npz   grid, alignment, intensity scaling, and the typical scan
    trained.npy                         optional: what recognises the training subjects
"""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from adtune.cohorts.preparation.steps import Preparation
from adtune.cohorts.preparation.storage import load_preparation, save_preparation
from adtune.errors import InputError
from adtune.inference.calibration import Calibration, fit_calibration, without_fold_offsets
from adtune.inference.model_name import ModelName
from adtune.preprocessing.filters import apply_filter
from adtune.settings import Settings
from adtune.workspace.cohorts.earlier_imports import check_template
from adtune.workspace.cohorts.galleries import load_gallery
from adtune.workspace.cohorts.store import StoredCohort, load_cohort
from adtune.workspace.files import DamagedFile, read_json, reading
from adtune.workspace.root import PathLike, Workspace
from adtune.workspace.searches.changed_labels import relabelled_subjects, relabelled_warning
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import Params
from adtune.workspace.searches.weights import WeightsFile
from adtune.workspace.sketches import KnownScans, ScanQuery, sketch

if TYPE_CHECKING:
    from adtune.training.ensemble import Ensemble

MODEL_FORMAT = 2
_CARD, _WEIGHTS, _TRAINED = "model.json", "weights.safetensors", "trained.npy"
MODEL_FILES = {_CARD, _WEIGHTS, _TRAINED, "preparation.json", "preparation.npz"}
# Threads may read and filter scans side by side, but a network uses every core by itself.
_NETWORK_TURN = Lock()

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Card:
    format: int = MODEL_FORMAT
    adtune: str
    task: str
    classes: list[str]
    search: str
    trial: int
    cohort: str
    synthetic: bool
    params: Params
    calibration: Calibration


@dataclass(frozen=True)
class Prediction:
    """``trained_on`` is None if the model cannot tell. ``sealed`` marks a scan of the test set."""

    path: str
    label: str
    probabilities: dict[str, float]
    trained_on: bool | None = None
    sealed: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    card: Card
    preparation: Preparation
    weights: WeightsFile
    load_training_scans: Callable[[], KnownScans | None]  # Put off, since it may have to read every scan.
    # An exported model has neither of these.
    cohort: StoredCohort | None = None
    tested: bool | None = None

    @property
    def name(self) -> ModelName:
        return ModelName.of(self.card.trial, tested=self.tested)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.card.classes)

    @cached_property
    def settings(self) -> Settings:
        return Settings.from_params(self.card.params)

    @cached_property
    def ensemble(self) -> "Ensemble":
        from adtune.training.ensemble import Ensemble

        with reading(self.weights.path):
            return Ensemble(
                self.settings, self.preparation.grid.shape, len(self.classes), self.weights.read()
            )

    @cached_property
    def fold_count(self) -> int:
        return len({key.partition(".")[0] for key in self.weights.names() if key.startswith("fold")})

    def filtered(self, volume: np.ndarray) -> np.ndarray:
        return apply_filter(volume, self.settings.filter)

    def score(self, volume: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A prepared scan's calibrated (classes,) probabilities, and its slices' raw (slices, classes)."""
        scans = self.filtered(volume)[None]
        with _NETWORK_TURN:
            slices = self.ensemble.slice_probabilities(scans)[:, 0].mean(axis=0, dtype=np.float64)
        return self.card.calibration.apply(slices.mean(axis=0)), slices

    def prediction(self, path: PathLike, volume: np.ndarray) -> Prediction:
        probabilities, _ = self.score(volume)
        label = self.classes[probabilities.argmax()]
        return Prediction(str(path), label, dict(zip(self.classes, probabilities.tolist(), strict=True)))

    def predict(self, paths: Iterable[PathLike]) -> list[Prediction]:
        """The bare predictions, without the marks that ``adtune.predict`` adds."""
        return [self.prediction(path, self.preparation.prepare(Path(path)).volume) for path in paths]

    def trained_on(self, queries: Sequence[ScanQuery]) -> list[bool | None]:
        if (trained := self.load_training_scans()) is None:
            return [None] * len(queries)
        known = trained.find(queries)
        return [index in known for index in range(len(queries))]

    def save(self, folder: Path, *, sketches: bool = False) -> None:
        """Without ``sketches``, the folder holds nothing about any one subject."""
        if self.cohort:
            check_template(self.cohort)
        save_preparation(self.preparation, folder)
        self.weights.copy_to(folder / _WEIGHTS)
        if sketches and (trained := self.load_training_scans()):
            trained.save(folder / _TRAINED)
        # A local backbone's path names a folder of the user's, and its weights are among ours by now.
        params = {key: value for key, value in self.card.params.items() if key != "weights"}
        card = json.dumps(asdict(replace(self.card, params=params)), indent=1, allow_nan=False)
        # Not through write_json, whose files only their owner can read: this folder is made to be shared.
        (folder / _CARD).write_text(card, encoding="utf-8")

    @classmethod
    def load(cls, folder: PathLike) -> "Model":
        folder = Path(folder).expanduser()
        if not (folder / _CARD).is_file():
            raise InputError(f"{folder} is no model: it has no {_CARD}. Make one with 'adtune export'.")
        remedy = "Copy or export the model again."
        with reading(folder / _CARD, remedy):
            content = read_json(folder / _CARD)
            if content["format"] > MODEL_FORMAT:
                raise InputError(
                    f"{folder} was written by a newer adtune, {content['adtune']}. Upgrade adtune."
                )
            card = TypeAdapter(Card).validate_python(content)
        with reading(folder / _TRAINED, remedy):
            trained = KnownScans.load(folder / _TRAINED) if (folder / _TRAINED).exists() else None
        with reading(folder / "preparation.*", remedy):
            preparation = load_preparation(folder)
        return cls(card, preparation, WeightsFile(folder / _WEIGHTS, remedy), lambda: trained)


def chosen_trial(ledger: Ledger, trial: int | None) -> int:
    """The number of the trial that was asked for, or else of the winner."""
    name, winner = ledger.search.name, ledger.winner()
    if winner is None:
        raise InputError(f"The search '{name}' has no complete trial yet, so it has no model.")
    kept = sorted({winner.number, *(n for n in ledger.tested_trials() if ledger.weights_file(n).exists())})
    if trial is not None and trial not in kept and trial != ledger.last_tested():
        raise InputError(
            f"The search '{name}' has no model of trial {trial}. It has those of its winner and of its "
            f"tested trials: {', '.join(map(str, kept))}."
        )
    return winner.number if trial is None else trial


def model_in_use(
    workspace: Workspace, ledger: Ledger, trial: int | None, *, externally: bool = True
) -> Model:
    """The model of ``trial``, or else ``Ledger.last_tested``, or else the winner. Warns if it is outdated."""
    model = load_model(
        workspace, ledger, ledger.last_tested(externally=externally) if trial is None else trial
    )
    if subjects := relabelled_subjects(workspace, ledger.search):
        log.warning(relabelled_warning(len(subjects)))
    return model


def load_model(workspace: Workspace, ledger: Ledger, trial: int | None = None) -> Model:
    """The search's winner, or its ``trial``, calibrated on its out-of-fold predictions."""
    search, number = ledger.search, chosen_trial(ledger, trial)
    try:
        weights = WeightsFile(ledger.weights_file(number))
    except DamagedFile:
        if chosen_trial(ledger, trial) == number:
            raise
        return load_model(workspace, ledger, trial)  # A running search has just found a better trial.
    cohort = load_cohort(workspace, search.cohort)
    card = Card(
        adtune=version("adtune"),
        task=search.task.name,
        classes=list(search.task.classes),
        search=search.name,
        trial=number,
        cohort=search.cohort,
        synthetic=search.synthetic,
        params=ledger.trial(number).params,
        calibration=fit_calibration(np.array(search.labels), calibration_input(ledger, number)),
    )
    trained = cache(partial(_scans_of, cohort, set(search.subjects)))
    return Model(card, cohort.preparation, weights, trained, cohort, number in ledger.tested_trials())


def calibration_input(ledger: Ledger, trial: int) -> np.ndarray:
    """The (S, classes) predictions that a trial is calibrated on. A stored model keeps its probabilities."""
    predictions = ledger.predictions(trial)[-1]
    if ledger.was_pooled(trial):
        return predictions
    return without_fold_offsets(predictions, np.array(ledger.search.folds))


def _scans_of(cohort: StoredCohort, subjects: set[str]) -> KnownScans:
    """A training subject's other visits count too, whatever their diagnosis was then."""
    positions = [position for position, scan in enumerate(cohort.scans) if scan.subject in subjects]
    sketches = sketch(cohort.signatures(cohort.scans[position] for position in positions))
    gallery = load_gallery(cohort)
    return KnownScans(sketches, gallery.part(positions) if gallery else None)
