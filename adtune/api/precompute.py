"""Doing the slow parts of a search's summary and report beside its last trials, instead of after them."""

import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from adtune.evaluation.summary import summarise
from adtune.tuning.search.listeners import Listener
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import TrialRecord

_LAST_TRIALS = 4
_LIGHT_BYTES = 200 * 10**6  # A larger model is not loaded while workers hold the memory.


@contextmanager
def precomputing(workspace: Workspace, ledger: Ledger, *, report: bool) -> Iterator[Listener]:
    """Leaving the block waits for the step that is under way, and drops the rest."""
    # Two threads that each change and restore the warning filters can leave them changed.
    with warnings.catch_warnings():
        thread = ThreadPoolExecutor(1)
        try:
            yield _Precomputer(thread, workspace, ledger, report=report)
        finally:
            thread.shutdown(cancel_futures=True)


class _Precomputer(Listener):
    """Leaves the libraries imported, the baselines fitted, and the maps of the likely winner stored.

    A step may fail, as when another trial takes the lead meanwhile. A lasting cause fails the real thing too.
    """

    def __init__(self, thread: Executor, workspace: Workspace, ledger: Ledger, *, report: bool) -> None:
        self._thread, self._workspace, self._ledger, self._report = thread, workspace, ledger, report
        self._left: int | None = None  # Trials, until it has begun

    def budget_known(self, trials: int | None, seconds: float) -> None:
        self._left = None if trials is None else trials - len(self._ledger.trials())

    def trial_ended(self, record: TrialRecord) -> None:
        if self._left is None:
            return
        self._left -= 1
        if 0 < self._left <= _LAST_TRIALS:
            self._left = None
            self._thread.submit(summarise, self._workspace, self._ledger)
            if self._report:
                self._thread.submit(import_module, "adtune.reporting.page")
                self._thread.submit(self._map_the_leader)

    def _map_the_leader(self) -> None:
        from adtune.inference.relevance import mean_relevance

        leader = self._ledger.winner()
        if leader and self._ledger.weights_file(leader.number).stat().st_size <= _LIGHT_BYTES:
            mean_relevance(self._workspace, self._ledger)
