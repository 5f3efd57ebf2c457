"""The results of a search's tests, each kept for good with its subjects' predictions."""

import time
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from pydantic import TypeAdapter

from adtune.cohorts.records import Note
from adtune.evaluation.results import FinalTest, ModelName
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.files import read_json, reading, write_json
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


def keep_test(evaluation: Evaluation, file: Path, *, when: float | None = None) -> None:
    write_json(file, asdict(evaluation) | {"time": time.time() if when is None else when})


def final_tests(ledger: Ledger) -> list[Evaluation]:
    """One for each model that was scored on the sealed test set, the latest last."""
    by_trial = {test.trial: test for _, test in _in_order(ledger.final_test_files())}
    return list(by_trial.values())


def external_tests(ledger: Ledger) -> dict[str, Evaluation]:
    """By name, the latest last."""
    return {file.stem: test for file, test in _in_order(ledger.external_test_files())}


def with_todays_openings(workspace: Workspace, ledger: Ledger, test: Evaluation) -> Evaluation:
    return replace(test, openings=count_openings(workspace, load_cohort(workspace, ledger.search.cohort)))


def last_tested(ledger: Ledger, *, externally: bool = True) -> int | None:
    """The trial that was last scored on the test set, or failing that on another cohort."""
    tests = [*(external_tests(ledger).values() if externally else ()), *final_tests(ledger)]
    # adtune 0.2.0 kept no predictions, and deleted a tested model once another trial led.
    usable = [test for test in tests if test.predictions or ledger.weights_file(test.trial).exists()]
    return usable[-1].trial if usable else None


def _in_order(files: list[Path]) -> list[tuple[Path, Evaluation]]:
    """Results of adtune 0.2.0 and earlier come first. They have no time and no predictions."""
    timed = []
    for file in files:
        with reading(file):
            content = read_json(file)
            model = asdict(ModelName.of(content["trial"], tested=True))
            test = TypeAdapter(Evaluation).validate_python({"model": model, "predictions": ()} | content)
            timed.append((float(content.get("time", 0)), file, test))
    return [(file, test) for _, file, test in sorted(timed, key=lambda each: each[0])]
