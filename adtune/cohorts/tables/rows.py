"""A table's rows, with their values understood."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from adtune.cohorts.records import Note, Notes
from adtune.cohorts.tables import values
from adtune.cohorts.tables.columns import plain
from adtune.cohorts.tables.labels import diagnosis_of, known_codes
from adtune.cohorts.tables.reading import Table
from adtune.cohorts.tables.subject_ids import ADNI_ID, subject_key, subject_name

_AMERICAN_DATES = ("acqdate", "studydate")
_NO_SUBJECT = re.compile(r"\W*|(grand )?(total|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class Label:
    """What a cell says, and the diagnosis that it means: empty if it is not one of ours."""

    text: str
    diagnosis: str


@dataclass(frozen=True, eq=False)
class Row:
    """``label`` is the diagnosis at the row's visit, and ``group`` the one at enrolment.

    ``cells`` holds the columns that ``--where`` asks about.
    """

    table: Table
    number: int
    subject: str
    key: str
    label: Label | None
    group: Label | None
    path: str
    image: str
    visit: str
    day: date | None
    age: float | None
    sex: str
    site: str
    split: str
    tracer: str
    modality: str
    description: str
    synthetic: bool
    cells: Mapping[str, str]

    @property
    def source(self) -> str:
        return self.table.source(self.number)


def read_rows(table: Table, labels: Mapping[str, str], kept: set[str], notes: Notes) -> list[Row]:
    """The rows that could be understood. ``kept`` are the plain headers of their ``cells``."""
    reader = _RowReader(table, labels, kept)
    rows = []
    for number, cells in table.rows:
        if reader.is_remark(cells):
            notes.skip(table.source(number), "it is about no subject")
            continue
        try:
            rows.append(reader.read(number, cells))
        except ValueError as error:
            notes.problems.append(Note(table.source(number), str(error)))
    notes.problems += _clashing_ids(rows)
    return rows


class _RowReader:
    def __init__(self, table: Table, labels: Mapping[str, str], kept: set[str]) -> None:
        self.table = table
        self.labels = labels
        self.positions = {plain(name): position for position, name in enumerate(table.header)}
        self.kept = kept & set(self.positions)
        self.codes = {
            column: known_codes(
                column, set(self.positions), {self.cell(row, column) for _, row in table.rows}
            )
            for role in ("diagnosis", "group")
            for column in table.columns.get(role, [])
        }
        dates = (self.text(cells, "date") for _, cells in table.rows)
        self.day_first = values.is_day_first(
            dates, american=table.columns.get("date", [""])[0] in _AMERICAN_DATES
        )

    def cell(self, cells: list[str], column: str) -> str:
        position = self.positions[column]
        text = cells[position] if position < len(cells) else ""
        if column in self.table.columns.get("path", []):
            return text
        return values.tidy_word(unicodedata.normalize("NFKC", text))

    def text(self, cells: list[str], role: str) -> str:
        text = self.cell(cells, self.table.columns[role][0]) if role in self.table.columns else ""
        return "" if values.is_missing(text) else text

    def label(self, cells: list[str], role: str) -> Label | None:
        for column in self.table.columns.get(role, []):
            text = self.cell(cells, column)
            if not values.is_missing(text) or text.casefold() in self.labels:
                return Label(text, diagnosis_of(text, self.labels, self.codes[column]))
        return None

    def visit(self, cells: list[str]) -> str:
        days = self.text(cells, "days")
        return f"d{days.zfill(4)}" if days else self.text(cells, "visit")

    def is_remark(self, cells: list[str]) -> bool:
        """A row of totals, units or notes: it names no subject, and has no diagnosis or file either."""
        if not _NO_SUBJECT.fullmatch(self.text(cells, "subject")):
            return False
        labels = (self.text(cells, role) for role in ("diagnosis", "group"))
        return not self.text(cells, "path") and not any(
            diagnosis_of(text, self.labels, {}) for text in labels
        )

    def read(self, number: int, cells: list[str]) -> Row:
        self.check_width(cells)
        subject = self.text(cells, "subject")
        if not subject_key(subject):
            raise ValueError("it has no subject. Fill that in, or delete the row.")
        label, group = self.label(cells, "diagnosis"), self.label(cells, "group")
        # Outside ADNI, "group" is just a researcher's word for the diagnosis.
        is_enrolment = ADNI_ID.fullmatch(subject) or {"image", "diagnosis"} & set(self.table.columns)
        if self.table.columns.get("group") == ["group"] and not is_enrolment:
            label, group = group, None
        return Row(
            table=self.table,
            number=number,
            subject=subject,
            key=subject_key(subject),
            label=label,
            group=group,
            path=self.text(cells, "path"),
            image=self.text(cells, "image").lstrip("Ii"),
            visit=self.visit(cells),
            day=values.parse_date(self.text(cells, "date"), self.day_first),
            age=values.parse_age(self.text(cells, "age")),
            sex=values.parse_sex(self.text(cells, "sex")),
            site=self.text(cells, "site"),
            split=values.parse_split(self.text(cells, "split")),
            tracer=self.text(cells, "tracer"),
            modality=self.text(cells, "modality"),
            description=self.text(cells, "description"),
            synthetic=self.text(cells, "synthetic").casefold() in ("yes", "true", "1"),
            cells={column: self.cell(cells, column) for column in self.kept},
        )

    def check_width(self, cells: list[str]) -> None:
        width = len(self.table.header)
        # Between spaces, an empty cell leaves no trace, and every later one would slide into its place.
        slid = self.table.separator == " " and sum(map(bool, cells)) < sum(map(bool, self.table.header))
        if slid or any(cells[width:]):
            raise ValueError(
                f"it has {len(cells)} cells, and the header has {width}. Put quotation marks around a value "
                "that holds the separator, and write n/a for a missing one."
            )


def _clashing_ids(rows: list[Row]) -> list[Note]:
    """Ids such as 7 and 007 in one table: they would be one subject, and may be meant as two."""
    first: dict[str, Row] = {}
    problems = []
    for row in rows:
        other = first.setdefault(row.key, row)
        spellings = {subject_name(each.subject).casefold().removeprefix("sub-") for each in (row, other)}
        if len(spellings) > 1:
            problems.append(
                Note(
                    row.source,
                    f"the ids '{row.subject}' and '{other.subject}' (row {other.number}) are too alike "
                    "to tell apart. Spell them the same if they are one subject, and rename one if not.",
                )
            )
    return problems
