"""Finding scans in ADNI's tree, BIDS, Clinica's CAPS or a folder of files named by subject."""

import os
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from adtune.cohorts.io import dicom
from adtune.cohorts.io.scans import SUFFIXES
from adtune.cohorts.records import ScanError
from adtune.cohorts.tables.subject_ids import ADNI_ID, subject_key
from adtune.cohorts.tables.visits import days_since_entry, months
from adtune.errors import InputError

MAX_FOLDERS = 500_000
MAX_DEPTH = 20

# BIDS keeps other versions of its scans in these. To import one, give it as --images.
_SIDE_FOLDERS = ("derivatives", "sourcedata", "__MACOSX")
# BIDS names a file's kind last, and keeps the kinds in folders of their own. Only "pet" is ours.
_OTHER_KIND = re.compile(r"_(t1w|t2w|flair|dwi|bold|(brain)?mask|dseg|probseg)[._]")
_OTHER_KINDS_FOLDERS = ("anat", "ct", "dwi", "fmap", "func", "perf")
_ADNI_IN_PATH = re.compile(rf"(?<!\d){ADNI_ID.pattern}(?!\d)", re.IGNORECASE)
_SPM_PREFIX = re.compile(r"^s?w?r?")


@dataclass(frozen=True)
class ScanName:
    """What a scan's path says about it. Whatever it does not say is empty."""

    subject: str = ""
    image: str = ""
    visit: str = ""
    day: date | None = None


def find_scans(root: Path) -> Iterator[Path]:
    """Image files and DICOM folders below ``root``, in sorted order. Links are followed once."""
    seen = set()
    for place, folders, files in os.walk(root, followlinks=True):
        folder = Path(place)
        seen.add(folder.resolve())
        if len(seen) > MAX_FOLDERS or len(folder.relative_to(root).parts) > MAX_DEPTH:
            raise InputError(
                f"{root} has more than {MAX_FOLDERS:,} folders or {MAX_DEPTH} levels. "
                "Give a narrower --images."
            )
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".")
            and name not in _SIDE_FOLDERS
            and (folder / name).resolve() not in seen
        ]
        visible = [folder / name for name in sorted(files) if not name.startswith(".")]
        scans = [file for file in visible if _is_scan(file)]
        # Interfile has a file for each frame, and one is enough to tell the user about it.
        scans += [file for file in visible if file.suffix == ".i"][:1]
        if any(map(_is_slice, visible)):
            scans.append(folder)
        yield from scans


def _is_scan(file: Path) -> bool:
    name = file.name.lower()
    other_kind = name.startswith("sub-") and (
        _OTHER_KIND.search(name) or file.parent.name in _OTHER_KINDS_FOLDERS
    )
    return name.endswith(SUFFIXES) and not name.endswith(".i.hdr") and not other_kind


def _is_slice(file: Path) -> bool:
    unnamed = not file.suffix or file.suffix[1:].isdigit()
    return file.suffix.lower() in dicom.SUFFIXES or (unnamed and file.is_file() and dicom.is_dicom(file))


def stem(path: Path) -> str:
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)]


def read_name(relative: Path, known: Container[str]) -> ScanName:
    """``known`` holds the keys of the tables' subjects, for paths that follow no convention."""
    parts = [*relative.parts[:-1], stem(relative)]
    text = "/".join(parts)
    session = re.search(r"(?<![A-Za-z\d])ses-[A-Za-z\d]+", text)
    if adni := list(_ADNI_IN_PATH.finditer(text)):
        subject = adni[-1][0]
    elif (bids := re.findall(r"sub-[A-Za-z\d]+", text)) and subject_key(bids[-1]) in known:
        subject = bids[-1]
    else:
        subject = _named_subject(relative, parts, known)
    rest = without_subject(text, subject)
    images = re.findall(r"(?<![A-Za-z\d])s?w?r?I(\d+)(?![A-Za-z\d])", rest)
    words = re.split(r"[/_\s.-]", rest)
    coded = [word for word in words if months(word) is not None or days_since_entry(word) is not None]
    return ScanName(
        subject=subject,
        image=images[-1] if images else "",
        visit=session[0] if session else coded[-1] if coded else "",
        day=_date_in(text),
    )


def without_subject(path: str, subject: str) -> str:
    """So that an id such as M12 or PIB-3 is not taken for a visit or a tracer."""
    return re.sub(rf"(?<![A-Za-z\d]){re.escape(subject)}(?![A-Za-z\d])", "/", path, flags=re.IGNORECASE)


def _date_in(text: str) -> date | None:
    # The run of digits in an ADNI file's name is when it was processed, so only a dashed date counts.
    if found := re.search(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)", text):
        with suppress(ValueError):
            return date.fromisoformat(found[0])
    return None


def _named_subject(relative: Path, parts: list[str], known: Container[str]) -> str:
    """The known subject that a whole file or folder name spells, or else a run of words in one."""
    if whole := [part for part in parts if subject_key(part) in known]:
        named = whole
    else:
        named = [run for part in parts for run in _known_runs(part, known)]
        if not named:
            named = _known_runs(_SPM_PREFIX.sub("", parts[-1]), known)
        # A later number is a visit's or a run's, even if some subject has it as their id.
        first_number = subject_key(next(iter(re.findall(r"\d+", "/".join(parts))), ""))
        named = [run for run in named if not subject_key(run).isdecimal() or subject_key(run) == first_number]
    if len(set(map(subject_key, named))) > 1:
        raise ScanError(
            relative, f"its path names several subjects: {', '.join(named)}. List it in a path column."
        )
    return named[-1] if named else ""


def _known_runs(name: str, known: Container[str]) -> list[str]:
    """The runs of words in ``name`` that are known subjects, but for those inside a longer one."""
    words = [word.span() for word in re.finditer(r"[^_\s.-]+", name)]
    runs = [name[start:end] for start, _ in words for _, end in words if start < end]
    runs = [run for run in runs if subject_key(run) in known]
    return [run for run in runs if not any(run != longer and run in longer for longer in runs)]
