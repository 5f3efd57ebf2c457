"""The process that writes to MLflow: ``python -m adtune.tracking.mlflow.writer follow|once URI NAME...``.

It runs in the workspace. When it follows a search, epochs arrive on standard input as JSON lines
``[trial, epoch, loss, score]``, and the input's end, however the driver ended, is the search's end.
Warnings for the user go to standard output.
"""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import SimpleQueue

from filelock import FileLock, Timeout

from adtune.errors import InputError
from adtune.gc_control import collect_sparingly
from adtune.tracking.mlflow.damage import set_aside_if_damaged
from adtune.tracking.mlflow.destination import SQLITE, WORKSPACE_STORE, destination_of
from adtune.workspace.root import Workspace, open_workspace
from adtune.workspace.searches.ledger import Ledger, open_ledger, search_folders

INTERVAL = 2.0  # Seconds between two updates,
RETRY_INTERVAL = 10.0  # and after one that failed.
LOCK_PATIENCE = 60.0


@dataclass
class _Attempts:
    """Turns a store's failures into one warning for each outage."""

    uri: str
    failing: bool = False

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:  # Trying again would not help.
            if not self.failing:
                _tell(f"MLflow was not fully updated. {error}")
            self.failing = True
        except Exception as error:  # Whatever MLflow raises, the ledger has it all.
            if not self.failing:
                self._warn(error)
            self.failing = True
        else:
            self.failing = False

    def _warn(self, error: Exception) -> None:
        place = "in the workspace" if self.uri == WORKSPACE_STORE else f"at {self.uri}"
        _tell(
            f"MLflow {place} could not be updated ({_cause(error)}). Nothing is lost: "
            "it is caught up when it works again, at the latest by 'adtune dashboard'."
        )


def _tell(warning: str) -> None:
    with suppress(OSError):  # The driver is gone.
        print(warning, flush=True)


def _rebuild_if_damaged(workspace: Workspace, uri: str) -> None:
    database = workspace.root / WORKSPACE_STORE.removeprefix(SQLITE)
    if uri == WORKSPACE_STORE and (aside := set_aside_if_damaged(database)):
        _tell(
            f"{database} was damaged, and is being rebuilt from the searches. "
            f"The damaged file is kept beside it as {aside.name}."
        )
        attempts = _Attempts(uri)
        for folder in search_folders(workspace):
            with attempts.attempt():
                if destination_of(ledger := Ledger(folder)) == uri:
                    with suppress(Timeout):  # Its own writer is at work.
                        _catch_up(workspace, uri, ledger, patience=0)


def _catch_up(workspace: Workspace, uri: str, ledger: Ledger, patience: float) -> None:
    from adtune.tracking.mlflow.search_runs import SearchRuns

    if not ledger.is_running():
        with _only_writer(ledger, patience):
            SearchRuns(workspace, uri, ledger).update_stopped()


def _cause(error: Exception) -> str:
    import requests

    if isinstance(error.__cause__ or error.__context__, requests.ConnectionError | requests.Timeout):
        return "the server does not answer"
    text = " ".join(str(error).split())[:200] or type(error).__name__
    if "error code 401" in text:
        return "the server wants a valid MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
    return text


def _only_writer(ledger: Ledger, patience: float) -> FileLock:
    return FileLock(ledger.folder / "tracking.lock", timeout=patience)


def follow(workspace: Workspace, uri: str, name: str) -> None:
    lines: SimpleQueue[str] = SimpleQueue()
    ended = threading.Event()

    def listen() -> None:
        for line in sys.stdin:
            lines.put(line)
        ended.set()

    # Listen before MLflow's slow import, so that the driver never waits on a full pipe.
    threading.Thread(target=listen, daemon=True).start()
    from adtune.tracking.mlflow.search_runs import SearchRuns
    from adtune.tracking.mlflow.trial_content import LiveCurves

    ledger = open_ledger(workspace, name)
    curves, attempts = LiveCurves(), _Attempts(uri)
    runs: SearchRuns | None = None
    with _only_writer(ledger, patience=-1):
        while not ended.is_set():
            while not lines.empty():
                curves.add(*json.loads(lines.get()))
            with attempts.attempt():
                if runs is None:
                    _rebuild_if_damaged(workspace, uri)
                    runs = SearchRuns(workspace, uri, ledger)
                runs.update_running(curves)
            if attempts.failing:
                runs = None  # Part of the update may have arrived, so the store must be read again.
                if ended.is_set():
                    return  # The driver has waited for this failure; it need not wait for another.
            ended.wait(RETRY_INTERVAL if attempts.failing else INTERVAL)
        with attempts.attempt():
            _rebuild_if_damaged(workspace, uri)
            SearchRuns(workspace, uri, open_ledger(workspace, name)).update_stopped()


def once(workspace: Workspace, uri: str, names: list[str]) -> None:
    from adtune.tracking.mlflow.store import open_store

    attempts = _Attempts(uri)
    with attempts.attempt():
        _rebuild_if_damaged(workspace, uri)
        open_store(uri)
    if attempts.failing:
        return
    for name in names:
        with attempts.attempt():
            _catch_up(workspace, uri, open_ledger(workspace, name), LOCK_PATIENCE)


if __name__ == "__main__":
    collect_sparingly()
    mode, uri, *names = sys.argv[1:]
    if mode == "follow":
        follow(open_workspace("."), uri, names[0])
    else:
        once(open_workspace("."), uri, names)
