"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from adtune.errors import InputError
from adtune.reporting.destinations import check_writable

_FORMULA_STARTS = ("=", "+", "-", "@")


def check_csv_destination(path: Path, first_columns: Sequence[str]) -> None:
    """Only an earlier table of the same kind may be replaced: ``--csv scans/*`` must not cost a scan."""
    if path.is_dir():
        raise InputError(f"--csv must name a file, but {path} is a folder.")
    check_writable(path, "--csv")
    if path.is_file():
        ours = ",".join(f'"{column}"' for column in first_columns).encode()
        with path.open("rb") as file:
            if file.read(len(ours)) not in (ours, b""):
                raise InputError(
                    f"--csv would overwrite {path}, which holds something else. Name a new file."
                )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Written in place, since the path may be a pipe such as /dev/stdout.
    path.write_text(csv_text(header, rows), encoding="utf-8", newline="")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Numbers are written as they are, None as an empty cell, and all text in quotes."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(cell) for cell in row] for row in (header, *rows))
    return text.getvalue()


def _inert(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell
