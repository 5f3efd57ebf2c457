"""The results of a search's tests, each kept for good with its subjects' predictions."""

import time
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from pydantic import TypeAdapter

from adtune.cohorts.records import Note
from adtune.evaluation.results import FinalTest
from adtune.inference.model_name import ModelName
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.files import reading, write_json
from adtune.workspace.openings import count_openings
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger


@dataclass(frozen=True)
class SubjectPrediction:
    """``probabilities`` is the mean of what ``predict`` gives for ``scans``."""

    subject: str
    diagnosis: str
    label: str
    probabilities: dict[str, float]
    scans: tuple[str, ...]


@dataclass(frozen=True)
class Evaluation(FinalTest):
    """A test with each subject's result, which is for the user alone.

    ``repeated`` says that this model was scored on these subjects before, so that this was no opening.
    """

    predictions: tuple[SubjectPrediction, ...]
    skipped: tuple[Note, ...] = ()
    repeated: bool = False

    def without_subjects(self) -> FinalTest:
        return FinalTest(**{field.name: getattr(self, field.name) for field in fields(FinalTest)})


def save_test(evaluation: Evaluation, file: Path, *, when: float | None = None) -> None:
    write_json(file, asdict(evaluation) | {"time": time.time() if when is None else when})


def final_tests(ledger: Ledger) -> list[Evaluation]:
    """One for each model that was scored on the sealed test set, the latest last."""
    return list({test.trial: test for test in _parsed(ledger, external=False).values()}.values())


def external_tests(ledger: Ledger) -> dict[str, Evaluation]:
    """By name, the latest last."""
    return _parsed(ledger, external=True)


def with_todays_openings(workspace: Workspace, ledger: Ledger, test: Evaluation) -> Evaluation:
    return replace(test, openings=count_openings(workspace, load_cohort(workspace, ledger.search.cohort)))


def _parsed(ledger: Ledger, *, external: bool) -> dict[str, Evaluation]:
    """Results of adtune 0.2.0 and earlier have no model and no predictions."""
    tests = {}
    for file, content in ledger.stored_tests(external=external).items():
        with reading(file):
            defaults = {"model": ModelName.of(content["trial"], tested=True), "predictions": ()}
            tests[file.stem] = TypeAdapter(Evaluation).validate_python(defaults | content)
    return tests
