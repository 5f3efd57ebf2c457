"""The ``--csv`` option of a command."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from adtune.outputs import check_file, writing
from adtune.reporting.spreadsheet import csv_text
from adtune.workspace.root import PathLike


class CsvOutput:
    """Made before the work, so that a file that cannot be written is refused at once."""

    def __init__(self, path: PathLike | None, header: Sequence[str], *, force: bool) -> None:
        self._path = Path(path).expanduser() if path else None
        self._header, self._force = header, force
        if self._path:
            check_file(self._path, "--csv", force=force, start=csv_text(header, []).encode())

    def write(self, rows: Iterable[Sequence[object]]) -> None:
        if self._path:
            with writing(force=self._force) as outputs:
                outputs.write_text(self._path, csv_text(self._header, rows))
