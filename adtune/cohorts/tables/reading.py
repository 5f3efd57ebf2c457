"""Reading a CSV, TSV or Excel table into text cells, wherever its header is."""

import csv
import io
import logging
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from adtune.cohorts.tables import workbooks
from adtune.cohorts.tables.columns import find_columns, plain
from adtune.errors import InputError

log = logging.getLogger(__name__)

MAX_TABLE_MB = 200
MAX_ROWS = 200_000
HEADER_WITHIN = 30

_SEPARATORS = ",;\t| "

Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """``rows`` are numbered as in a spreadsheet. ``columns`` gives each role's plain headers."""

    path: Path
    header: list[str]
    columns: dict[str, list[str]]
    rows: Lines
    separator: str

    def source(self, number: int) -> str:
        """How a message names a row."""
        return f"{self.path.name} row {number}"


def read_table(path: Path, chosen: Mapping[str, str]) -> Table:
    """The header is the early row that names the most known columns, and that also settles the separator."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a CSV, TSV or Excel table.")
    if path.stat().st_size > MAX_TABLE_MB * 2**20:
        raise InputError(f"{path} is larger than {MAX_TABLE_MB} MB. Keep only the rows and columns you need.")
    read = _read_workbook if path.suffix.lower() in workbooks.SUFFIXES else _read_text
    try:
        lines, separator = read(path, chosen)
    except csv.Error as error:
        raise InputError(
            f"{path} is not a well-formed table ({error}). Check its quotation marks."
        ) from error
    if not lines:
        raise InputError(f"{path} is empty. It needs a header, and a row for each scan or subject.")
    if len(lines) > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Keep only those you need.")
    _, start = _best_header(lines, chosen)
    header, rows = lines[start][1], lines[start + 1 :]
    # Tables that were pasted together repeat their header.
    rows = [(number, cells) for number, cells in rows if cells != header]
    # A BIDS table of sessions has its subject in its name.
    if path.name.endswith("_sessions.tsv") and "participant_id" not in header:
        header = ["participant_id", *header]
        rows = [(number, [path.name.partition("_")[0], *cells]) for number, cells in rows]
    columns = find_columns(header, chosen)
    if "subject" not in columns:
        raise InputError(
            f"{path} has no subject column among: {', '.join(header)[:300]}. "
            "Name it with --column subject=HEADER."
        )
    names = [plain(name) for name in header]
    for role, used in columns.items():
        if names.count(used[0]) > 1:
            raise InputError(f"{path} has two {role} columns of the same name. Rename or remove one.")
    return Table(path, header, columns, rows, separator)


def _best_header(lines: Lines, chosen: Mapping[str, str]) -> tuple[int, int]:
    """How many roles the likeliest header has, and its index."""
    counts = [len(find_columns(cells, chosen)) for _, cells in lines[:HEADER_WITHIN]] or [0]
    return max(counts), counts.index(max(counts))


def _read_text(path: Path, chosen: Mapping[str, str]) -> tuple[Lines, str]:
    from charset_normalizer import from_path

    decoded = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        raise InputError(f"{path} is not text. Give a CSV, TSV or Excel table, and the scans with --images.")
    text = str(decoded)

    def split(separator: str, limit: int, strict: bool) -> Lines:
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict
        )
        return list(islice(_tidy(reader), limit))

    separator = max(_SEPARATORS, key=lambda each: _best_header(split(each, HEADER_WITHIN, False), chosen)[0])
    return split(separator, MAX_ROWS + 1, True), separator


def _read_workbook(path: Path, chosen: Mapping[str, str]) -> tuple[Lines, str]:
    sheets = {name: list(_tidy(iter(rows))) for name, rows in workbooks.read_sheets(path).items()}
    roles = {name: _best_header(lines, chosen)[0] for name, lines in sheets.items()}
    best, *tied = [name for name in sheets if roles[name] == max(roles.values())]
    if roles[best] and any(sheets[name] != sheets[best] for name in tied):
        raise InputError(
            f"{path} has a table in each of the sheets {', '.join(map(repr, [best, *tied]))}. "
            "Save those you mean as CSV files, and give them together."
        )
    if sum(map(bool, sheets.values())) > 1:
        log.info("Reading only the sheet '%s' of %s.", best, path.name)
    return sheets[best], ""


def _tidy(rows: Iterator[list]) -> Iterator[tuple[int, list[str]]]:
    for number, row in enumerate(rows, start=1):
        cells = [_text(cell) for cell in row]
        if any(cells):
            yield number, cells


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return unicodedata.normalize("NFC", str(cell)).strip().strip("\ufeff\u200b")
