"""A search's summary and report, made beside its last trials and Ray's shutdown instead of after them."""

from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from typing import Self

from adtune.api.report import write_report
from adtune.evaluation.results import Summary
from adtune.evaluation.summary import summarise
from adtune.tuning.listeners import Listener
from adtune.workspace.ledger import Ledger
from adtune.workspace.ledger_records import TrialRecord
from adtune.workspace.root import Workspace

_LAST_TRIALS = 4
_LIGHT_BYTES = 200 * 10**6  # A larger model is loaded only once the workers have given their memory back.


class Finisher(Listener):
    """Leaving it as a context waits for its thread."""

    def __init__(self, workspace: Workspace, ledger: Ledger, *, report: bool) -> None:
        self._workspace, self._ledger, self._report = workspace, ledger, report
        self._thread = ThreadPoolExecutor(1)
        self._left: int | None = None  # Trials, until the rehearsal has begun

    def budget_known(self, trials: int | None, seconds: float) -> None:
        self._left = None if trials is None else trials - len(self._ledger.trials())

    def trial_ended(self, record: TrialRecord) -> None:
        if self._left is not None:
            self._left -= 1
            if 0 < self._left <= _LAST_TRIALS:
                self._left = None
                self._thread.submit(self._rehearse)

    def finish(self) -> Future[Summary | None]:
        return self._thread.submit(self._finish)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._thread.shutdown()

    def _rehearse(self) -> None:
        """Leaves the libraries imported, the baselines fitted, and the maps of the likely winner stored.

        It may fail, as when another trial takes the lead meanwhile. A lasting cause fails the real thing too.
        """
        summary = summarise(self._workspace, self._ledger)
        if summary and self._report:
            from adtune.evaluation.relevance import mean_relevance

            import_module("adtune.reporting.page")
            if self._ledger.weights_file(summary.best.number).stat().st_size <= _LIGHT_BYTES:
                mean_relevance(self._workspace, self._ledger)

    def _finish(self) -> Summary | None:
        summary = summarise(self._workspace, self._ledger)
        if self._report:
            write_report(self._workspace, self._ledger)
        return summary
