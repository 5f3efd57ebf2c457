"""The process that writes to MLflow: ``python -m adtune.tracking.mlflow.writer live|once URI NAME...``.

It runs in the workspace. In live mode, epochs arrive on standard input as JSON lines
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
LOCK_TIMEOUT = 60.0


@dataclass
class _Attempts:
    """Turns a store's failures into one warning for each outage."""

    uri: str
    failing: bool = False

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Whatever MLflow raises, the ledger has it all.
            if not self.failing:
                _warn(_explanation(self.uri, error))
            self.failing = True
        else:
            self.failing = False


def _explanation(uri: str, error: Exception) -> str:
    if isinstance(error, InputError):  # Trying again would not help.
        return f"MLflow was not fully updated. {error}"
    place = "in the workspace" if uri == WORKSPACE_STORE else f"at {uri}"
    return (
        f"MLflow {place} could not be updated ({_cause(error)}). Nothing is lost: "
        "it is caught up when it works again, at the latest by 'adtune dashboard'."
    )


def _warn(warning: str) -> None:
    with suppress(OSError):  # The driver is gone.
        print(warning, flush=True)


def _rebuild_if_damaged(workspace: Workspace, uri: str) -> None:
    database = workspace.root / WORKSPACE_STORE.removeprefix(SQLITE)
    if uri == WORKSPACE_STORE and (aside := set_aside_if_damaged(database)):
        _warn(
            f"{database} was damaged, and is being rebuilt from the searches. "
            f"The damaged file is kept beside it as {aside.name}."
        )
        attempts = _Attempts(uri)
        for folder in search_folders(workspace):
            with attempts.attempt():
                if destination_of(ledger := Ledger(folder)) == uri:
                    with suppress(Timeout):  # Its own writer is at work.
                        _synchronise_stopped(workspace, uri, ledger, timeout=0)


def _synchronise_stopped(workspace: Workspace, uri: str, ledger: Ledger, timeout: float) -> None:
    from adtune.tracking.mlflow.search_runs import SearchRuns

    if not ledger.is_running():
        with _writer_lock(ledger, timeout):
            SearchRuns(workspace, uri, ledger).update_stopped()


def _cause(error: Exception) -> str:
    import requests
    from mlflow.exceptions import MlflowException

    if isinstance(error.__cause__ or error.__context__, requests.ConnectionError | requests.Timeout):
        return "the server does not answer"
    if isinstance(error, MlflowException) and error.get_http_status_code() == 401:
        return "the server wants a valid MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
    return " ".join(str(error).split())[:200] or type(error).__name__


def _writer_lock(ledger: Ledger, timeout: float) -> FileLock:
    return FileLock(ledger.folder / "tracking.lock", timeout=timeout)


def mirror_live(workspace: Workspace, uri: str, name: str) -> None:
    lines: SimpleQueue[str] = SimpleQueue()
    ended = threading.Event()

    def read_input() -> None:
        for line in sys.stdin:
            lines.put(line)
        ended.set()

    # Read before MLflow's slow import, so that the driver never waits on a full pipe.
    threading.Thread(target=read_input, daemon=True).start()
    from adtune.tracking.mlflow.search_runs import SearchRuns
    from adtune.tracking.mlflow.trial_content import LiveCurves

    ledger = open_ledger(workspace, name)
    attempts = _Attempts(uri)
    curves: LiveCurves = {}
    runs: SearchRuns | None = None
    with _writer_lock(ledger, timeout=-1):
        while not ended.is_set():
            while not lines.empty():
                trial, epoch, loss, score = json.loads(lines.get())
                curves.setdefault(trial, {})[epoch] = (loss, score)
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


def mirror_once(workspace: Workspace, uri: str, names: list[str]) -> None:
    from adtune.tracking.mlflow.store import open_store

    attempts = _Attempts(uri)
    with attempts.attempt():
        _rebuild_if_damaged(workspace, uri)
        open_store(uri)
    if attempts.failing:
        return
    for name in names:
        with attempts.attempt():
            _synchronise_stopped(workspace, uri, open_ledger(workspace, name), LOCK_TIMEOUT)


if __name__ == "__main__":
    collect_sparingly()
    mode, uri, *names = sys.argv[1:]
    if mode == "live":
        mirror_live(open_workspace("."), uri, names[0])
    else:
        mirror_once(open_workspace("."), uri, names)
