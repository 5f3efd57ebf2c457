"""Reading several tables as one study, and checking them against each other and the options."""

from collections.abc import Sequence
from pathlib import Path

from adtune.cohorts.matching.selection import Selection
from adtune.cohorts.records import Note, Notes
from adtune.cohorts.tables.columns import check_roles, plain
from adtune.cohorts.tables.labels import check_labels, check_labels_occur
from adtune.cohorts.tables.reading import Table, read_table
from adtune.cohorts.tables.rows import Row, read_rows
from adtune.cohorts.tables.values import same_value
from adtune.errors import InputError, suggestion


def read_study(paths: Sequence[Path], selection: Selection, notes: Notes) -> list[Row]:
    if not paths:
        raise InputError("Give at least one table.")
    check_roles(selection.columns)
    labels = check_labels(selection.labels)
    tables = [read_table(path, selection.columns) for path in dict.fromkeys(paths)]
    tables += _session_tables(paths, selection)
    _check_headers(tables, selection)
    rows = []
    for table in tables:
        if not table.rows:
            raise InputError(f"{table.path} has a header but no rows.")
        rows += read_rows(table, labels, set(map(plain, selection.where)), notes)
    if not notes.problems:
        _check_where(rows, selection)
        cells = {label.text for row in rows for label in (row.label, row.group) if label}
        check_labels_occur(selection.labels, cells)
    notes.problems += _subjects_on_both_sides(rows)
    return rows


def _session_tables(paths: Sequence[Path], selection: Selection) -> list[Table]:
    """The tables of visits that BIDS keeps in each subject's folder, beside a participants.tsv."""
    roots = [path.parent for path in paths if path.name == "participants.tsv"]
    files = [file for root in roots for file in sorted(root.glob("sub-*/sub-*_sessions.tsv"))]
    tables = [read_table(file, selection.columns) for file in files if file not in paths]
    return [table for table in tables if table.rows]


def _check_headers(tables: Sequence[Table], selection: Selection) -> None:
    names = ", ".join(table.path.name for table in tables[:5])
    headers = {plain(name): name for table in tables for name in table.header if name}
    for column in (*selection.columns.values(), *selection.where):
        if plain(column) not in headers:
            raise InputError(
                f"There is no column '{column}' in {names}. {suggestion(column, headers.values())}"
            )
    if visit := selection.columns.get("visit"):
        having = [table for table in tables if table.columns.get("visit") == [plain(visit)]]
        if all("days" in table.columns for table in having):
            raise InputError(
                f"--column visit={visit} has no effect, since {having[0].path.name} names its visits by "
                "their days since entry. Drop it, or remove the column of days."
            )
    if not any({"diagnosis", "group"} & set(table.columns) for table in tables):
        raise InputError(
            f"There is no diagnosis column in {names}, among: {', '.join(headers.values())[:300]}. "
            "Name it with --column diagnosis=HEADER, or add a table that has one."
        )


def _check_where(rows: Sequence[Row], selection: Selection) -> None:
    for column, values in selection.where.items():
        cells = {row.cells[plain(column)] for row in rows if plain(column) in row.cells}
        for value in values:
            if not any(same_value(cell, value) for cell in cells):
                known = sorted(cells - {""})[:50]
                raise InputError(f"--where: no row has {column}={value}. {suggestion(value, known)}")


def _subjects_on_both_sides(rows: Sequence[Row]) -> list[Note]:
    first: dict[str, Row] = {}
    problems = []
    for row in rows:
        if row.split and (other := first.setdefault(row.key, row)).split != row.split:
            reason = (
                f"the split column puts {row.subject} on both sides of the test line (see {other.source}). "
                "Give all of a subject's rows the same split."
            )
            problems.append(Note(row.source, reason))
    return problems
