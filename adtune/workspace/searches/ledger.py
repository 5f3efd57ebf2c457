"""A search on disk. Everything else about a search can be rebuilt from here.

searches/NAME/search.json               the SearchRecord, with its task by name
              task.json                 the Task; without this file, it is the built-in one of that name
              sampling.json             its first trials, and the user's sampler
              trials/7.json             a TrialRecord; a trial has ended once this exists
              trials/7.npy              its out-of-fold probabilities, (epochs, subjects, classes)
              trials/7.safetensors      its folds' weights, while it leads and for good once it is tested
              unfinished/7.json         the settings of a trial that has started
              unfinished/7.safetensors  a recent epoch of it, to continue from
              tests/trial-7.json        its result on the sealed test set
              external/trial-7-ID.json  its result on another cohort
              tune/trial-7/             what the user's Tune callbacks wrote
              links.json                where the running search can be watched
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from adtune.errors import InputError, suggestion
from adtune.tasks import TASKS, Task
from adtune.workspace.arrays import read_array, write_array
from adtune.workspace.files import RESTORE, DamagedFile, read_json, reading, write_json
from adtune.workspace.root import Workspace
from adtune.workspace.searches.records import Links, Params, SearchRecord, TrialRecord, leading_trial
from adtune.workspace.searches.rescoring import rescored
from adtune.workspace.searches.weights import Arrays, WeightsFile, save_arrays

# In a trial's record, this says that its scores compare subjects within their folds.
_WITHIN_FOLDS = "within_folds"
_SAMPLING = ("first_trials", "sampler")
_TASK = TypeAdapter(Task)
_RERUN = "Restore it from a backup, or search again under another --name."


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.search = _read_search(folder)
        self._read: dict[int, TrialRecord] = {}
        self._pooled: set[int] = set()
        self._tests: dict[tuple[Path, int, int], dict[str, Any]] = {}

    def trial_numbers(self) -> list[int]:
        """Of the trials that have ended. Numbers start at 1."""
        return _numbers(self.folder / "trials", ".json")

    def trials(self) -> list[TrialRecord]:
        return [self.trial(number) for number in self.trial_numbers()]

    def trial(self, number: int) -> TrialRecord:
        if number not in self._read:
            with reading(self._ended(number, ".json"), _RERUN):
                content = dict(read_json(self._ended(number, ".json")))
                pooled = not content.pop(_WITHIN_FOLDS, False)
                record = TrialRecord(**content)
            if pooled:
                self._pooled.add(number)
            if pooled and self.search.metric == "auc":
                predictions = None if record.state == "failed" else self.predictions(number)
                record = rescored(self.search, record, predictions)
            self._read[number] = record
        return self._read[number]

    def was_pooled(self, number: int) -> bool:
        """Whether the trial is from a version that pooled the folds' predictions, before 0.3.0."""
        return self.trial(number).number in self._pooled

    def winner(self, trials: list[TrialRecord] | None = None) -> TrialRecord | None:
        """The best complete trial, among ``trials`` if they were read already.

        In a search that was ranked by the pooled AUC, that trial's weights may not have been stored.
        Then the winner is the best that has them.
        """
        trials = self.trials() if trials is None else trials
        stored = set(_numbers(self.folder / "trials", ".safetensors"))
        return leading_trial([trial for trial in trials if trial.number in stored]) or leading_trial(trials)

    def best_without_weights(self, trials: list[TrialRecord]) -> TrialRecord | None:
        """The best of ``trials``, if it outscores the winner: see ``winner`` for how that comes about."""
        best, winner = leading_trial(trials), self.winner(trials)
        return best if best and winner and best.score != winner.score else None

    def predictions(self, number: int) -> np.ndarray:
        """Out-of-fold probabilities, (epochs, subjects, classes), of a complete or pruned trial."""
        with reading(self._ended(number, ".npy"), _RERUN):
            return read_array(self._ended(number, ".npy"))

    def weights_file(self, number: int) -> Path:
        """Only the winner and the tested trials have one."""
        return self._ended(number, ".safetensors")

    def weights(self, number: int) -> Arrays:
        return WeightsFile(self.weights_file(number)).read()

    def final_test_file(self, number: int) -> Path:
        return self.folder / "tests" / f"trial-{number}.json"

    def external_test_file(self, number: int, cohort: str) -> Path:
        return self.folder / "external" / f"trial-{number}-{cohort}.json"

    def stored_tests(self, *, external: bool) -> dict[Path, dict[str, Any]]:
        """The content of each result on other cohorts, or else on the sealed test set, the latest last.

        adtune 0.2.0 kept only its latest result, as final_test.json, without a time or predictions.
        """
        patterns = ["external/trial-*.json"] if external else ["final_test.json", "tests/trial-*.json"]
        tests = {file: self._test(file) for each in patterns for file in sorted(self.folder.glob(each))}
        return dict(sorted(tests.items(), key=lambda test: test[1]["time"]))

    def tested_trials(self) -> set[int]:
        tests = self.stored_tests(external=False) | self.stored_tests(external=True)
        return {test["trial"] for test in tests.values()}

    def last_tested(self, *, externally: bool = True) -> int | None:
        """The trial that was last scored on the test set, or failing that on another cohort."""
        tests = (self.stored_tests(external=True) if externally else {}) | self.stored_tests(external=False)
        for test in reversed(tests.values()):
            # adtune 0.2.0 deleted a tested model once another trial led.
            if test.get("predictions") or self.weights_file(test["trial"]).exists():
                return test["trial"]
        return None

    def unfinished(self) -> dict[int, Params]:
        """The settings of the trials that have started and not ended."""
        started = {}
        for number in _numbers(self.folder / "unfinished", ".json"):
            file = self._started(number, ".json")
            # A file that is gone belongs to a trial that has ended just now, in another process.
            with (
                reading(file, "Delete it, and the search goes on without that trial."),
                suppress(FileNotFoundError),
            ):
                started[number] = dict(read_json(file))
        return {number: started[number] for number in started if not self._ended(number, ".json").exists()}

    def checkpoint(self, number: int) -> Arrays | None:
        """Without one, or with a damaged one, the trial starts from its first epoch."""
        with suppress(DamagedFile):
            return WeightsFile(self._started(number, ".safetensors")).read()
        return None

    def save_checkpoint(self, number: int, arrays: Arrays) -> None:
        save_arrays(self._started(number, ".safetensors"), arrays)

    def holds_work(self) -> bool:
        return bool(self.trials()) or bool(_numbers(self.folder / "unfinished", ".safetensors"))

    def start_trial(self, number: int, params: Params) -> None:
        self._started(number, ".safetensors").unlink(
            missing_ok=True
        )  # Another trial's, whose settings were lost
        write_json(self._started(number, ".json"), params)

    def end_trial(
        self, record: TrialRecord, predictions: np.ndarray | None, weights: Arrays | None = None
    ) -> None:
        """The record comes last, so that a trial which has one has the rest too."""
        if weights is not None:
            save_arrays(self.weights_file(record.number), weights)
        if predictions is not None:
            write_array(self._ended(record.number, ".npy"), predictions.astype(np.float32))
        write_json(self._ended(record.number, ".json"), asdict(record) | {_WITHIN_FOLDS: True})
        self._read.pop(record.number, None)
        self._pooled.discard(record.number)
        self._started(record.number, ".safetensors").unlink(missing_ok=True)
        self._started(record.number, ".json").unlink(missing_ok=True)

    def nested_predictions(self) -> np.ndarray | None:
        """(subjects, classes) from nested cross-validation, if it has run with the present budget."""
        with reading(self._nested(), "Delete it, and run the search again with --nested."):
            return read_array(self._nested()) if self._nested().exists() else None

    def save_nested_predictions(self, predictions: np.ndarray) -> None:
        write_array(self._nested(), predictions)

    def drop_weights(self, *, keeping: TrialRecord | None) -> None:
        """Remove all weights but this trial's and the tested trials'."""
        kept = self.tested_trials() | ({keeping.number} if keeping else set())
        for number in set(_numbers(self.folder / "trials", ".safetensors")) - kept:
            self.weights_file(number).unlink()

    def tidy(self) -> None:
        """Remove what a killed search left behind."""
        self.drop_weights(keeping=self.winner())
        for path in self.folder.glob("unfinished/[0-9]*"):
            if self._ended(int(path.stem), ".json").exists():
                path.unlink()
        for kind in ("trials", "unfinished"):
            for path in self.folder.glob(f"{kind}/.*"):
                path.unlink()

    def is_running(self) -> bool:
        try:
            # The wait outlasts another process that is only asking the same.
            with FileLock(self.folder / "lock").acquire(timeout=0.1, poll_interval=0.01):
                return False
        except Timeout:
            return True
        except OSError:  # A workspace that we may only read.
            return False

    def links(self) -> Links | None:
        """None unless the search is running now."""
        path = self.folder / "links.json"
        with suppress(DamagedFile), reading(path):
            return Links(**read_json(path)) if path.exists() and self.is_running() else None
        return None

    def publish_links(self, links: Links) -> None:
        write_json(self.folder / "links.json", asdict(links))

    def _test(self, file: Path) -> dict[str, Any]:
        """A file is parsed again only if it has been replaced."""
        with reading(file):
            status = file.stat()
            if (key := (file, status.st_ino, status.st_mtime_ns)) not in self._tests:
                content = read_json(file)
                checked = {"trial": int(content["trial"]), "time": float(content.get("time", 0))}
                self._tests[key] = content | checked
        return self._tests[key]

    def _nested(self) -> Path:
        return self.folder / "nested" / f"{self.search.trials}-trials.npy"

    def _ended(self, number: int, suffix: str) -> Path:
        return self.folder / "trials" / f"{number}{suffix}"

    def _started(self, number: int, suffix: str) -> Path:
        return self.folder / "unfinished" / f"{number}{suffix}"


def _read_search(folder: Path) -> SearchRecord:
    remedy = f"{RESTORE} Or delete its folder, and with it the search."
    with reading(folder / "search.json", remedy):
        content = dict(read_json(folder / "search.json"))
        content.pop("edition", None)  # adtune 0.3.0 stored a digest of the shipped space.
        task = TASKS.get(content["task"])
        if task is None or (folder / "task.json").exists():
            with reading(folder / "task.json", remedy):
                task = _TASK.validate_json((folder / "task.json").read_bytes())
        if (folder / "sampling.json").exists():
            with reading(folder / "sampling.json", remedy):
                sampling = read_json(folder / "sampling.json")
                content |= {name: sampling[name] for name in _SAMPLING}
        content["task"] = task
        return SearchRecord(**content)


def _numbers(folder: Path, suffix: str) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob(f"[0-9]*{suffix}") if path.stem.isdecimal())


def search_folder(workspace: Workspace, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.+-]{0,79}", name):
        raise InputError(
            f"A search cannot be named {name!r}. Use up to 80 letters, digits and the signs _ . + -"
        )
    return workspace.root / "searches" / name


def write_ledger(folder: Path, search: SearchRecord) -> Ledger:
    """Start a ledger, or replace the record of the one that is there."""
    write_json(folder / "task.json", asdict(search.task))
    content = asdict(search) | {"task": search.task.name}
    write_json(folder / "sampling.json", {name: content.pop(name) for name in _SAMPLING})
    write_json(folder / "search.json", content)
    return Ledger(folder)


def search_folders(workspace: Workspace) -> list[Path]:
    return sorted(path.parent for path in workspace.root.glob("searches/*/search.json"))


def search_names(workspace: Workspace) -> list[str]:
    """The one that ran last comes last."""
    folders = sorted(search_folders(workspace), key=lambda folder: Ledger(folder).search.last_run)
    return [folder.name for folder in folders]


def open_ledger(workspace: Workspace, name: str | None = None) -> Ledger:
    """The search of that name, or the latest one."""
    if name is not None and (search_folder(workspace, name) / "search.json").exists():
        return Ledger(search_folder(workspace, name))
    names = search_names(workspace)
    if not names:
        raise InputError(f"There is no search in {workspace.root} yet. Run 'adtune search --task TASK'.")
    if name is not None:
        raise InputError(f"There is no search named '{name}'. {suggestion(name, names)}")
    return Ledger(search_folder(workspace, names[-1]))


@contextmanager
def claiming(folder: Path) -> Iterator[None]:
    """Be the only writer of a search."""
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"The search '{folder.name}' is running already. Wait for it, or give another --name."
    with _locked(folder, busy):
        (folder / "links.json").unlink(missing_ok=True)
        yield


def evaluating(ledger: Ledger) -> AbstractContextManager[None]:
    """Keep the search from going on, which could delete a model before its test is on record."""
    Workspace(ledger.folder.parents[1]).upgrade()
    busy = f"The search '{ledger.search.name}' is still running. Evaluate it once it has ended."
    return _locked(ledger.folder, busy)


@contextmanager
def _locked(folder: Path, busy: str) -> Iterator[None]:
    """The system frees the lock however the process ends."""
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=1)  # Long enough to outlast another process's is_running.
    except Timeout:
        raise InputError(busy) from None
    try:
        yield
    finally:
        lock.release()
