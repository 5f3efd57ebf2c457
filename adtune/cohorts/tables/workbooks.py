"""Reading the sheets of an Excel or OpenDocument workbook."""

import re
import zipfile
import zlib
from pathlib import Path

from adtune.errors import InputError

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_UNPACKED_MB = 500
MAX_CELLS = 20_000_000

# A cell that only has a format closes its own tag.
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^<>/]*>')


def read_sheets(path: Path) -> dict[str, list[list]]:
    """Each sheet's rows of cells, from its first row and column on."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            return {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in workbook.sheet_names
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a workbook that can be read ({error}). Save it as CSV.") from error


def _check_size(path: Path) -> None:
    """The reader takes memory for every cell up to a sheet's furthest one, and aborts if it gets none."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_MB * 2**20:
            raise InputError(f"{path} unpacks to more than {MAX_UNPACKED_MB} MB. Save your sheet as CSV.")
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                _check_extent(path, archive.read(name))


def _check_extent(path: Path, sheet: bytes) -> None:
    height, columns = 0, set()
    for cell in _FILLED_CELL.finditer(sheet):
        height = max(height, int(cell[2]))
        columns.add(cell[1].decode())
    last = max(columns, key=_column_number, default="")
    if height * _column_number(last) > MAX_CELLS:
        raise InputError(
            f"{path} has a sheet that reaches row {height:,} and column {last}, and the limit is "
            f"{MAX_CELLS:,} cells. Delete the stray cells, or save the table as CSV."
        )


def _column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
