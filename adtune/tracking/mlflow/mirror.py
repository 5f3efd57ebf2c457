"""Keeping MLflow in step with the ledger.

The writing is done by a process of its own (see ``writer``). So MLflow's import and its waits never
hold up a search, its global state stays out of the user's program, and when the driver is killed
someone is left to close the runs.
"""

import json
import logging
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Self, cast

from adtune.tracking.mlflow.destination import (
    OFF,
    SQLITE,
    check_uri,
    destination_of,
    mlflow_environment,
    save_destination,
)
from adtune.tuning.search.listeners import EpochReport, FoldProgress, Listener
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import Links

log = logging.getLogger(__name__)


class Mirror(Listener):
    """Mirrors one search. Leaving it as a context logs whatever the search's folder holds by then.

    Without ``tracking_uri``, a search goes where it went before, or else to the workspace's store.
    """

    def __init__(self, workspace: Workspace, tracking_uri: str | None = None) -> None:
        self._workspace = workspace
        self._asked = None if tracking_uri is None else check_uri(tracking_uri)
        self._ledger: Ledger | None = None
        self._writer: _Writer | None = None

    def link(self, ledger: Ledger) -> str | None:
        """How to see the search in MLflow, unless it is not sent there."""
        uri = self._asked or destination_of(ledger)
        if uri == OFF:
            return None
        if uri.startswith(SQLITE):  # Unlike `mlflow server`, the dashboard has a sign-in.
            return f"adtune dashboard --workspace {shlex.quote(str(self._workspace.root))}"
        return uri

    def search_started(self, ledger: Ledger, links: Links) -> None:
        if self._asked:
            save_destination(ledger, self._asked)
        if destination_of(ledger) != OFF:
            self._ledger = ledger

    def epoch_ended(self, number: int, report: EpochReport) -> None:
        # Starting only now leaves the cores to the first trial while it starts.
        if writer := self._started_writer():
            writer.send([number, report.epoch, report.loss, report.score])

    def fold_progressed(self, number: int, report: FoldProgress) -> None:
        self._started_writer()  # The trial's first scored epoch may be hours away.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if writer := self._started_writer():
            writer.finish()

    def _started_writer(self) -> "_Writer | None":
        if self._ledger and not self._writer:
            uri = destination_of(self._ledger)
            self._writer = _Writer(self._workspace, "live", uri, [self._ledger.search.name])
        return self._writer


def publish(workspace: Workspace, *ledgers: Ledger) -> None:
    """Log these searches' new reports and tests. A store that cannot be reached only gives a warning."""
    destinations = {ledger.search.name: destination_of(ledger) for ledger in ledgers}
    for uri in sorted(set(destinations.values()) - {OFF}):
        synchronise(workspace, uri, [name for name in destinations if destinations[name] == uri])


def synchronise(workspace: Workspace, uri: str, names: Sequence[str]) -> None:
    """Bring a store up to date with these searches. A running one is left to its own mirror."""
    _Writer(workspace, "once", uri, names).finish()


class _Writer:
    def __init__(self, workspace: Workspace, mode: str, uri: str, names: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "adtune.tracking.mlflow.writer", mode, uri, *names],
            cwd=workspace.root,
            env=mlflow_environment() | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            start_new_session=True,  # Ctrl-C must not reach it.
        )
        self._epochs = cast(IO[str], self._process.stdin)
        self._relay = threading.Thread(target=self._relay_warnings, daemon=True)
        self._relay.start()

    def send(self, epoch: list[float | None]) -> None:
        with suppress(OSError):  # The writer was killed, which `finish` reports.
            print(json.dumps(epoch), file=self._epochs, flush=True)

    def finish(self) -> None:
        with suppress(OSError):
            self._epochs.close()
        self._relay.join()
        if status := self._process.wait():
            log.warning(f"MLflow's writer ended with status {status}. 'adtune dashboard' catches up.")

    def _relay_warnings(self) -> None:
        with cast(IO[str], self._process.stdout) as lines:
            for line in lines:
                log.warning(line.rstrip())
