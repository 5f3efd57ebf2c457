"""Pairing each scan's file with its subject, and with the row that names it if there is one."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from adtune.cohorts.io.discovery import find_scans, read_name, without_subject
from adtune.cohorts.records import Note, Notes, ScanError
from adtune.cohorts.tables.rows import Row
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.errors import InputError

_EXCLUDED = "--exclude leaves it out"


@dataclass(frozen=True, eq=False)
class Candidate:
    """A file that may join the cohort. ``name`` is its path below the images folder."""

    path: Path
    name: str
    subject: str
    key: str
    visit: str
    day: date | None
    row: Row | None

    @property
    def listed(self) -> bool:
        return bool(self.row and self.row.path)

    @property
    def descriptions(self) -> list[str]:
        """What may say which tracer and processing it had: its row, its name, then ever wider folders."""
        cells = [self.row.description, self.row.modality] if self.row else []
        return [
            *cells,
            *(without_subject(name, self.subject) for name in re.split(r"[/\\]", self.name)[::-1]),
        ]


def listed_candidates(
    rows: Sequence[Row], images: Path | None, exclude: Sequence[str], notes: Notes
) -> list[Candidate]:
    """The files in the rows' path column."""
    _check_exclude(exclude, [row.path for row in rows], "in the path column")
    candidates = []
    for row in rows:
        path = _locate(images or row.table.path.parent, row.path)
        if not row.path:
            notes.skip(row.source, "its path is empty")
        elif _is_excluded(row.path, exclude):
            notes.skip(path, _EXCLUDED)
        else:
            candidates.append(Candidate(path, row.path, row.subject, row.key, row.visit, row.day, row))
    if images and candidates and not any(_depends_on(candidate, images) for candidate in candidates):
        raise InputError(
            f"--images {images} has no effect, since the table gives full paths, all outside that folder. "
            "Drop it, or give the paths from that folder."
        )
    return candidates


def _depends_on(candidate: Candidate, images: Path) -> bool:
    return candidate.path.is_relative_to(images) or candidate.path.resolve().is_relative_to(images.resolve())


def _check_exclude(exclude: Sequence[str], names: Sequence[str], place: str) -> None:
    for text in exclude:
        if any(names) and not any(_is_excluded(name, [text]) for name in names):
            raise InputError(
                f"--exclude {text} has no effect, since no scan has that text in its path {place}. "
                "Drop it, or correct it."
            )


def _is_excluded(name: str, exclude: Sequence[str]) -> bool:
    return any(text.casefold() in name.casefold() for text in exclude)


def _locate(folder: Path, written: str) -> Path:
    """The file that a cell means, which may have been typed on Windows or name a file made on a Mac."""
    forward = written.replace("\\", "/")
    spellings = (forward, written, unicodedata.normalize("NFD", forward))
    paths = [(folder / os.path.expanduser(spelling)).absolute() for spelling in spellings]  # noqa: PTH111
    return next((path for path in paths if os.path.exists(path)), paths[0])  # noqa: PTH110


def found_candidates(
    rows: Sequence[Row], root: Path, exclude: Sequence[str], notes: Notes
) -> list[Candidate]:
    """The files below ``root`` that belong to the rows' subjects. An image id decides where there is one."""
    known = {row.key for row in rows}
    by_image = defaultdict(list)
    for row in rows:
        if row.image:
            by_image[row.image].append(row)
    candidates = []
    paths = list(find_scans(root))
    _check_exclude(exclude, [str(path.relative_to(root)) for path in paths], f"below {root}")
    for path in paths:
        relative = path.relative_to(root)
        if _is_excluded(str(relative), exclude):
            notes.skip(path, _EXCLUDED)
            continue
        try:
            name = read_name(relative, known)
        except ScanError as error:
            notes.problems.append(error.note)
            continue
        own = by_image.get(name.image, [])
        subject = name.subject or (own[0].subject if own else "")
        key = subject_key(subject)
        if len({(row.key, row.label, row.group) for row in own}) > 1 or (own and own[0].key != key):
            listed = ", ".join(f"{row.source} ({row.subject})" for row in own)
            notes.problems.append(Note(str(path), f"its path and its image id's rows disagree: {listed}."))
        elif own:
            visit, day = own[0].visit or name.visit, own[0].day or name.day
            candidates.append(Candidate(path, str(relative), subject, key, visit, day, own[0]))
        elif key not in known:
            notes.skip(path, "its subject is in no table")
        elif name.image and by_image:
            notes.skip(path, "its image id is in no table")
        else:
            candidates.append(Candidate(path, str(relative), subject, key, name.visit, name.day, None))
    notes.skipped += _rows_without_scan(rows, candidates)
    return candidates


def _rows_without_scan(rows: Sequence[Row], candidates: Sequence[Candidate]) -> list[Note]:
    images = {candidate.row.image for candidate in candidates if candidate.row}
    seen = {candidate.key for candidate in candidates}
    notes = []
    for row in rows:
        if images and row.image and row.image not in images:
            notes.append(Note(f"{row.source} (I{row.image})", "no scan with its image id was found"))
        elif row.key not in seen:
            notes.append(Note(f"{row.source} ({row.subject})", "no scan of its subject was found"))
        seen.add(row.key)
    return notes
