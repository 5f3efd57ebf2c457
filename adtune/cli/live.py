"""A search's progress: a live table on a terminal, and a line for each trial in a log."""

import math
import time
from dataclasses import replace

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from adtune.cli.leaderboard import TrialRow, leaderboard, row_of, spelled
from adtune.cli.output import figure, progress
from adtune.escapes import visible
from adtune.tuning.forecast import duration
from adtune.tuning.search.listeners import EpochReport, FoldProgress, Listener
from adtune.tuning.search.pruning import expected_work
from adtune.tuning.space.dimensions import is_fixed, occurrences
from adtune.tuning.space.syntax import parse_dimensions
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import Links, Params, TrialRecord, leading_trial, ranked

_RUNNING_ROWS = 10
_ENDED_ROWS = 8
_SILENT_SECONDS = 60  # After which a log hears of a trial that is still running


class LiveTable(Listener):
    def __init__(self, console: Console = progress) -> None:
        self._console = console
        self._live: Live | None = None

    def search_started(self, ledger: Ledger, links: Links) -> None:
        self._search = ledger.search
        offered = occurrences(parse_dimensions(ledger.search.definition))
        self._searched = {key for key, dimension, _ in offered if not is_fixed(dimension)}
        self._count = len(ledger.trials())
        self._leading = ranked(ledger.trials())[:_ENDED_ROWS]
        self._running: dict[int, TrialRow] = {}
        self._shares: dict[int, float] = {}  # Of each running trial's epochs
        self._work = 0.0  # Done by this run, in whole trials
        self._began: float | None = None
        self._last_line = time.monotonic()

    def budget_known(self, trials: int | None, seconds: float) -> None:
        self._budget, self._deadline = trials, time.monotonic() + seconds
        if self._console.is_terminal:
            self._live = Live(
                console=self._console, get_renderable=self.view, transient=True, refresh_per_second=1
            )
            self._live.start()

    def trial_started(self, number: int, params: Params) -> None:
        self._began = self._began or time.monotonic()
        self._running[number] = TrialRow(number, "running", "", "", self._chosen(params))

    def epoch_ended(self, number: int, report: EpochReport) -> None:
        epochs = f"{report.epoch}/{report.epochs}"
        self._running[number] = replace(self._running[number], epochs=epochs, score=figure(report.score))
        self._advance(number, report.epoch, report.epochs)

    def fold_progressed(self, number: int, report: FoldProgress) -> None:
        epochs = f"{report.epoch}/{report.epochs} of fold {report.fold}"
        self._running[number] = replace(self._running[number], epochs=epochs)
        done = (report.fold - 1) * report.epochs + report.epoch
        self._advance(number, done, self._search.fold_count * report.epochs)

    def trial_ended(self, record: TrialRecord) -> None:
        self._running.pop(record.number, None)
        self._shares.pop(record.number, None)
        self._count += 1
        self._leading = ranked([*self._leading, record])[:_ENDED_ROWS]
        if self._live is None or record.state == "failed":
            result = record.reason or f"{self._search.metric} {figure(record.score)}"
            settings = f" [{chosen}]" if (chosen := spelled(self._chosen(record.params))) else ""
            self._say(f"Trial {record.number} {record.state} after epoch {record.epochs}: {result}{settings}")

    def search_ended(self, ledger: Ledger) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def view(self) -> Group:
        """Called on the display's own thread, so it reads copies."""
        ended = [replace(row_of(each), params=self._chosen(each.params)) for each in self._leading]
        rows = list(self._running.copy().values())[:_RUNNING_ROWS] + ended
        table = leaderboard(rows, self._search.metric, wrap=False)
        # After a full line, the terminal's echo of Ctrl-C would wrap and leave a row behind.
        return Group(Text(self._headline(), style="bold"), table, Text())

    def _chosen(self, params: Params) -> Params:
        """Without the settings that the space fixes."""
        return {key: value for key, value in params.items() if key in self._searched}

    def _advance(self, number: int, step: int, steps: int) -> None:
        before = self._shares.get(number, (step - 1) / steps)  # An earlier run may have brought it here.
        self._shares[number] = max(before, step / steps)
        self._work += self._shares[number] - before
        if self._live is None and time.monotonic() - self._last_line >= _SILENT_SECONDS:
            self._say(f"Trial {number} has ended epoch {self._running[number].epochs}.")

    def _say(self, line: str) -> None:
        self._last_line = time.monotonic()
        self._console.print(f"{visible(line)}\n  {self._headline()}")

    def _headline(self) -> str:
        search, best = self._search, leading_trial(self._leading)
        parts = [f"{self._count} of {self._budget} trials" if self._budget else f"{self._count} trials"]
        if best:
            parts.append(f"best so far {figure(best.score)} (trial {best.number}, uncorrected)")
        if 0 < (left := min(self._seconds_left(), self._deadline - time.monotonic())) < math.inf:
            parts.append(f"about {duration(left)} left")
        return f"{search.name}{' (synthetic)' * search.synthetic}: {', '.join(parts)}"

    def _seconds_left(self) -> float:
        if self._began is None or self._budget is None or not self._work:
            return math.inf
        shares, prune = self._shares.copy(), self._search.prune
        # A trial that has outlasted the usual pruned one is taken to run to its end.
        usual = {number: expected_work(number, number, prune=prune) for number in shares}
        left = sum((usual[each] if share < usual[each] else 1) - share for each, share in shares.items())
        left += expected_work(self._count + len(shares) + 1, self._budget, prune=prune)
        return (time.monotonic() - self._began) / self._work * left
