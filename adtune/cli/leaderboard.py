"""Trials as rows of a table, for the live view and for ``status``."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.table import Table
from rich.text import Text

from adtune.cli.output import figure
from adtune.escapes import visible
from adtune.workspace.searches.records import Params, TrialRecord

_STYLES = {"running": "cyan", "pruned": "dim", "failed": "red"}


@dataclass(frozen=True)
class TrialRow:
    number: int
    state: str
    epochs: str
    score: str
    params: Params


def row_of(record: TrialRecord) -> TrialRow:
    score = "" if record.state == "failed" else figure(record.score)
    return TrialRow(record.number, record.state, str(record.epochs), score, record.params)


def spelled(params: Params, keys: Iterable[str] | None = None) -> str:
    return " ".join(f"{key}={params[key]}" for key in (params if keys is None else keys) if key in params)


def leaderboard(rows: Sequence[TrialRow], metric: str, *, wrap: bool) -> Table:
    """Settings that all the rows share are left out."""
    keys = dict.fromkeys(key for row in rows for key in row.params)
    varying = [key for key in keys if len({row.params.get(key) for row in rows}) > 1]
    table = Table(box=None, pad_edge=False, expand=not wrap)
    for title in ("Trial", "State", "Epochs", metric):
        table.add_column(title, no_wrap=True, justify="left" if title == "State" else "right")
    table.add_column("Settings", no_wrap=not wrap, ratio=1)
    for row in rows:
        settings = Text(visible(spelled(row.params, varying or keys)))
        table.add_row(
            str(row.number), row.state, row.epochs, row.score, settings, style=_STYLES.get(row.state)
        )
    return table
