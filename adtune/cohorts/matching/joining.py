"""Finding the rows that describe a scan, and what they say about it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from adtune.cohorts.matching.candidates import Candidate
from adtune.cohorts.matching.selection import Selection
from adtune.cohorts.records import ScanError
from adtune.cohorts.tables.columns import plain
from adtune.cohorts.tables.rows import Label, Row
from adtune.cohorts.tables.values import same_value
from adtune.cohorts.tables.visits import days_since_entry, is_same_visit, months, visit_order


@dataclass(frozen=True, eq=False)
class Joined:
    """A scan, the rows of its own visit, and all its subject's rows.

    ``by_date`` says whether rows were looked for by their distance in time.
    """

    candidate: Candidate
    visit_rows: Sequence[Row]
    subject_rows: Sequence[Row]
    by_date: bool

    @property
    def visit(self) -> str:
        return self.candidate.visit or next((row.visit for row in self.visit_rows if row.visit), "")

    @property
    def day(self) -> date | None:
        return self.candidate.day or next((row.day for row in self.visit_rows if row.day), None)

    def label(self, *, baseline: bool) -> Label | None:
        """The diagnosis at the visit. Failing that, a baseline scan takes the one at enrolment."""
        at_visit = [(row, row.label) for row in self.visit_rows if row.label]
        if at_visit or not baseline:
            return self._agreed(at_visit)
        # A diagnosis that is given once for a subject, with no visit or date, is also one at enrolment.
        undated = [row for row in self.subject_rows if not (row.visit or row.day or row.path or row.image)]
        groups = [(row, row.group) for row in self.visit_rows if row.group]
        groups = groups or [(row, row.group) for row in self.subject_rows if row.group]
        return self._agreed([(row, row.label) for row in undated if row.label] or groups)

    def _agreed(self, labels: Sequence[tuple[Row, Label]]) -> Label | None:
        if len({label.diagnosis for _, label in labels} - {""}) > 1:
            listed = ", ".join(f"{row.source} ({label.text})" for row, label in labels)
            raise ScanError(
                self.candidate.path,
                f"it matches rows with different diagnoses: {listed}. Correct them, or choose with --where.",
            )
        # A label that is not ours, such as SMC, casts doubt on the others.
        return min((label for _, label in labels), key=lambda label: label.diagnosis, default=None)

    def is_selected(self, selection: Selection) -> bool:
        """Each ``--where`` is checked on the scan's own rows, or on its subject's if they lack the column."""
        for column in selection.where:
            rows = [row for row in self.visit_rows if plain(column) in row.cells]
            rows = rows or [row for row in self.subject_rows if plain(column) in row.cells]
            if not any(_satisfies(row, column, selection) for row in rows):
                return False
        return True

    @property
    def days_after_baseline(self) -> int | None:
        """By the dates. None if they are missing, or the visit's code says it already."""
        baselines = [row.day for row in self.subject_rows if row.day and months(row.visit) == 0]
        if self.day and baselines and months(self.visit) is None:
            return (self.day - max(baselines)).days
        return None

    @property
    def gaps(self) -> list[int]:
        """The days between the scan and each dated row that was joined to it."""
        joined = [row for row in self.visit_rows if row is not self.candidate.row]
        gaps = (_days_apart(row, self.candidate.visit, self.candidate.day) for row in joined)
        return [gap for gap in gaps if gap is not None]


def join(candidate: Candidate, subject_rows: Sequence[Row], selection: Selection) -> Joined:
    """From each table: the row that names the scan, else its visit's, else the nearest in time."""
    own = candidate.row
    tables: dict[Path, list[Row]] = defaultdict(list)
    for row in subject_rows:
        # A row that lists a file describes that file alone.
        if not row.path and not (own and row.table is own.table) and not (own and own.image and row.image):
            tables[row.table.path].append(row)
    found = [_visit_rows(candidate, rows, selection) for rows in tables.values()]
    matched = [row for rows, _ in found for row in rows]
    return Joined(
        candidate, [own, *matched] if own else matched, subject_rows, any(dated for _, dated in found)
    )


def _visit_rows(candidate: Candidate, rows: list[Row], selection: Selection) -> tuple[list[Row], bool]:
    """One table's rows for the scan, and whether dates were compared to find them."""
    rows = [row for row in rows if row.visit or row.day]
    if not candidate.visit and not candidate.day:
        # It could be any visit's scan. That is harmless as long as they all agree.
        rows.sort(key=lambda row: (visit_order(row.visit), row.day or date.max))
        return [
            row for row in rows if all(_satisfies(row, each, selection) for each in selection.where)
        ], False
    same = [row for row in rows if is_same_visit((row.visit, candidate.visit), (row.day, candidate.day))]
    if months(candidate.visit) == 0 and not any(row.label for row in same):
        same = [row for row in rows if months(row.visit) == 0]
    if any(row.label for row in same):
        return same, False
    day = candidate.day or next((row.day for row in same if row.day), None)
    gaps = {row: gap for row in rows if (gap := _days_apart(row, candidate.visit, day)) is not None}
    same = same or _nearest(gaps, selection.max_days)
    diagnosed = _nearest({row: gap for row, gap in gaps.items() if row.label}, selection.max_days)
    return same + [row for row in diagnosed if row not in same], bool(gaps)


def _days_apart(row: Row, visit: str, day: date | None) -> int | None:
    if row.day and day:
        return abs((row.day - day).days)
    first, second = days_since_entry(row.visit), days_since_entry(visit)
    return None if first is None or second is None else abs(first - second)


def _nearest(gaps: Mapping[Row, int], max_days: int) -> list[Row]:
    limit = min([max_days, *gaps.values()])
    return [row for row, gap in gaps.items() if gap <= limit]


def _satisfies(row: Row, column: str, selection: Selection) -> bool:
    cell = row.cells.get(plain(column))
    return cell is None or any(same_value(cell, value) for value in selection.where[column])
