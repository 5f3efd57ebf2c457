"""A search's progress: a live table on a terminal, and a line for each trial in a log."""

import math
import time
from dataclasses import replace

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from adtune.cli.leaderboard import Row, leaderboard, ranked, row_of, spelled
from adtune.cli.output import figure, progress
from adtune.tuning.forecast import duration
from adtune.tuning.listeners import EpochReport, Listener
from adtune.workspace.ledger import Ledger
from adtune.workspace.ledger_records import Links, Params, TrialRecord, leading_trial

_RUNNING_ROWS = 10
_ENDED_ROWS = 8


class LiveTable(Listener):
    def __init__(self, console: Console = progress) -> None:
        self._console = console
        self._live: Live | None = None

    def search_started(self, ledger: Ledger, links: Links) -> None:
        self._search = ledger.search
        self._count = self._count_at_start = len(ledger.trials())
        self._leading = ranked(ledger.trials())[:_ENDED_ROWS]
        self._running: dict[int, Row] = {}
        self._shares: dict[int, float] = {}  # Of each running trial's epochs
        self._began: float | None = None

    def budget_known(self, trials: int | None, seconds: float) -> None:
        self._budget, self._deadline = trials, time.monotonic() + seconds
        if self._console.is_terminal:
            self._live = Live(
                console=self._console, get_renderable=self.view, transient=True, refresh_per_second=1
            )
            self._live.start()

    def trial_started(self, number: int, params: Params) -> None:
        self._began = self._began or time.monotonic()
        self._running[number] = Row(number, "running", "", "", params)

    def epoch_ended(self, number: int, report: EpochReport) -> None:
        epochs = f"{report.epoch}/{report.epochs}"
        self._running[number] = replace(self._running[number], epochs=epochs, score=figure(report.score))
        self._shares[number] = report.epoch / report.epochs

    def trial_ended(self, record: TrialRecord) -> None:
        self._running.pop(record.number, None)
        self._shares.pop(record.number, None)
        self._count += 1
        self._leading = ranked([*self._leading, record])[:_ENDED_ROWS]
        if self._live is None or record.state == "failed":
            result = record.reason or f"{self._search.metric} {figure(record.score)}"
            self._console.print(
                f"Trial {record.number} {record.state} after epoch {record.epochs}: {result} "
                f"[{spelled(record.params)}]\n  {self._headline()}"
            )

    def search_ended(self, ledger: Ledger) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def view(self) -> Group:
        """Called on the display's own thread, so it reads copies."""
        rows = list(self._running.copy().values())[:_RUNNING_ROWS] + [row_of(each) for each in self._leading]
        return Group(Text(self._headline(), style="bold"), leaderboard(rows, self._search.metric, wrap=False))

    def _headline(self) -> str:
        search, best = self._search, leading_trial(self._leading)
        parts = [f"{self._count} of {self._budget} trials" if self._budget else f"{self._count} trials"]
        if best:
            parts.append(f"best so far {figure(best.score)} (trial {best.number}, uncorrected)")
        if 0 < (left := min(self._seconds_left(), self._deadline - time.monotonic())) < math.inf:
            parts.append(f"about {duration(left)} left")
        return f"{search.name}{' (synthetic)' * search.synthetic}: {', '.join(parts)}"

    def _seconds_left(self) -> float:
        under_way = sum(self._shares.copy().values())
        done = self._count - self._count_at_start + under_way
        if self._began is None or self._budget is None or not done:
            return math.inf
        return (time.monotonic() - self._began) / done * (self._budget - self._count - under_way)
