"""A search on disk. Everything else about a search can be rebuilt from here.

searches/NAME/search.json               the SearchRecord
              trials/7.json             a TrialRecord; a trial has ended once this exists
              trials/7.npy              its out-of-fold probabilities, (epochs, subjects, classes)
              trials/7.safetensors      its folds' weights, while it leads
              unfinished/7.json         the settings of a trial that has started
              unfinished/7.safetensors  a recent epoch of it, to continue from
              links.json                where the running search can be watched
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from adtune.errors import InputError, suggestion
from adtune.workspace.files import read_json, replacing, write_json
from adtune.workspace.ledger_records import Links, Params, SearchRecord, TrialRecord, leading_trial
from adtune.workspace.root import Workspace

Arrays = dict[str, np.ndarray]


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.search = SearchRecord(**read_json(folder / "search.json"))
        self._read: dict[int, TrialRecord] = {}

    def trials(self) -> list[TrialRecord]:
        """The trials that have ended, by number. Numbers start at 1."""
        return [self.trial(number) for number in _numbers(self.folder / "trials", ".json")]

    def trial(self, number: int) -> TrialRecord:
        if number not in self._read:
            self._read[number] = TrialRecord(**read_json(self._ended(number, ".json")))
        return self._read[number]

    def winner(self) -> TrialRecord | None:
        return leading_trial(self.trials())

    def predictions(self, number: int) -> np.ndarray:
        """Out-of-fold probabilities, (epochs, subjects, classes), of a complete or pruned trial."""
        return np.load(self._ended(number, ".npy"), allow_pickle=False)

    def weights_file(self, number: int) -> Path:
        """Only the winner is sure to have one."""
        return self._ended(number, ".safetensors")

    def weights(self, number: int) -> Arrays:
        return load_file(self.weights_file(number))

    def unfinished(self) -> dict[int, Params]:
        """The settings of the trials that have started and not ended."""
        started = {}
        for number in _numbers(self.folder / "unfinished", ".json"):
            with suppress(FileNotFoundError):  # It has ended just now, in another process.
                started[number] = read_json(self._started(number, ".json"))
        return {number: started[number] for number in started if not self._ended(number, ".json").exists()}

    def checkpoint(self, number: int) -> Arrays | None:
        path = self._started(number, ".safetensors")
        return load_file(path) if path.exists() else None

    def save_checkpoint(self, number: int, arrays: Arrays) -> None:
        _save_arrays(self._started(number, ".safetensors"), arrays)

    def holds_work(self) -> bool:
        return bool(self.trials()) or bool(_numbers(self.folder / "unfinished", ".safetensors"))

    def start_trial(self, number: int, params: Params) -> None:
        write_json(self._started(number, ".json"), params)

    def end_trial(
        self, record: TrialRecord, predictions: np.ndarray | None, weights: Arrays | None = None
    ) -> None:
        """The record comes last, so that a trial which has one has the rest too."""
        if weights is not None:
            _save_arrays(self.weights_file(record.number), weights)
        if predictions is not None:
            _save_array(self._ended(record.number, ".npy"), predictions.astype(np.float32))
        write_json(self._ended(record.number, ".json"), asdict(record))
        self._started(record.number, ".safetensors").unlink(missing_ok=True)
        self._started(record.number, ".json").unlink(missing_ok=True)

    def nested_predictions(self) -> np.ndarray | None:
        """(subjects, classes) from nested cross-validation, if it has run with the present budget."""
        return np.load(self._nested(), allow_pickle=False) if self._nested().exists() else None

    def save_nested_predictions(self, predictions: np.ndarray) -> None:
        _save_array(self._nested(), predictions)

    def tidy(self) -> None:
        """Remove what a killed search left behind, and all weights but the winner's."""
        winner = self.winner()
        for number in _numbers(self.folder / "trials", ".safetensors"):
            if winner is None or number != winner.number:
                self.weights_file(number).unlink()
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
        return Links(**read_json(path)) if path.exists() and self.is_running() else None

    def publish_links(self, links: Links) -> None:
        write_json(self.folder / "links.json", asdict(links))

    def _nested(self) -> Path:
        return self.folder / "nested" / f"{self.search.trials}-trials.npy"

    def _ended(self, number: int, suffix: str) -> Path:
        return self.folder / "trials" / f"{number}{suffix}"

    def _started(self, number: int, suffix: str) -> Path:
        return self.folder / "unfinished" / f"{number}{suffix}"


def _save_array(path: Path, array: np.ndarray) -> None:
    content = io.BytesIO()  # NumPy's own writing to a file does not say that the disk is full.
    np.save(content, array)
    with replacing(path) as partial:
        partial.write_bytes(content.getbuffer())


def _save_arrays(path: Path, arrays: Arrays) -> None:
    with replacing(path) as partial:
        try:
            save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, partial)
        except SafetensorError as error:  # It keeps the system's error number only in its text.
            number = re.search(r"os error (\d+)", str(error))
            raise OSError(int(number[1]) if number else None, str(error), str(path)) from error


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
    write_json(folder / "search.json", asdict(search))
    return Ledger(folder)


def search_names(workspace: Workspace) -> list[str]:
    """The one that ran last comes last."""
    folders = [path.parent for path in workspace.root.glob("searches/*/search.json")]
    return [folder.name for folder in sorted(folders, key=lambda folder: Ledger(folder).search.last_run)]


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
    """Be the only writer of a search. The system frees the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=1)  # Long enough to outlast another process's is_running.
    except Timeout:
        raise InputError(
            f"The search '{folder.name}' is running already. Wait for it, or give another --name."
        ) from None
    try:
        (folder / "links.json").unlink(missing_ok=True)
        yield
    finally:
        lock.release()
