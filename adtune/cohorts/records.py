"""What is known about each scan, and which of them take part in a task."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from adtune.errors import InputError
from adtune.escapes import visible
from adtune.tasks import Task

CV, TEST = "cv", "test"
_PROBLEMS_SHOWN = 40


@dataclass(frozen=True)
class Note:
    """Why a file or a table's row was skipped, flagged or refused."""

    source: str
    reason: str

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


@dataclass
class Notes:
    """What was left out on purpose, and what the user must correct."""

    skipped: list[Note] = field(default_factory=list)
    problems: list[Note] = field(default_factory=list)

    def skip(self, source: object, reason: str) -> None:
        self.skipped.append(Note(str(source), reason))


class ScanError(InputError):
    """A scan that cannot be used."""

    def __init__(self, source: object, reason: str) -> None:
        super().__init__(source, reason)
        self.note = Note(str(source), reason)

    def __str__(self) -> str:
        return str(self.note)


@dataclass(frozen=True)
class LabelledScan:
    """A scan's file and its row. Unknown text is empty, and so is ``split`` until it is decided."""

    subject: str
    diagnosis: str
    visit: str
    age: float | None
    sex: str
    site: str
    source: str
    split: str


@dataclass(frozen=True)
class ScanRecord(LabelledScan):
    """An imported scan. ``digest`` names its prepared volume, and ``quality`` is at most 1."""

    digest: str
    quality: float


Scan = TypeVar("Scan", bound=LabelledScan)


@dataclass(frozen=True, eq=False)
class TaskCohort(Generic[Scan]):
    """S subjects and their N scans. Ages are NaN where unknown, and sexes and sites are empty."""

    subjects: tuple[str, ...]
    labels: np.ndarray
    ages: np.ndarray
    sexes: np.ndarray
    sites: np.ndarray
    scans: tuple[Scan, ...]
    scan_subjects: np.ndarray


def task_cohort(scans: Iterable[Scan], task: Task) -> TaskCohort[Scan]:
    """Each subject once, by their first visit with one of the task's labels, and their scans of that label.

    A subject's ``scans`` must be in the order of their visits.
    """
    relevant = [scan for scan in scans if task.label(scan.diagnosis) is not None]
    first = first_scans(relevant)
    labels = {subject: task.label(scan.diagnosis) for subject, scan in first.items()}
    used = tuple(scan for scan in relevant if task.label(scan.diagnosis) == labels[scan.subject])
    index = {subject: position for position, subject in enumerate(first)}
    return TaskCohort(
        subjects=tuple(first),
        labels=np.array(list(labels.values()), dtype=np.int64),
        ages=np.array([scan.age for scan in first.values()], dtype=float),
        sexes=np.array([scan.sex for scan in first.values()], dtype=str),
        sites=np.array([scan.site for scan in first.values()], dtype=str),
        scans=used,
        scan_subjects=np.array([index[scan.subject] for scan in used], dtype=np.int64),
    )


def first_scans(scans: Iterable[Scan]) -> dict[str, Scan]:
    first: dict[str, Scan] = {}
    for scan in scans:
        first.setdefault(scan.subject, scan)
    return first


def refuse(problems: Iterable[Note], remedy: str = "") -> None:
    """Raise one error that lists all the problems, if there are any."""
    lines = list(dict.fromkeys(visible(str(problem)) for problem in problems))
    if not lines:
        return
    shown = [f"There are {len(lines)} problems:"] if len(lines) > 1 else []
    shown += lines[:_PROBLEMS_SHOWN]
    if len(lines) > _PROBLEMS_SHOWN:
        shown.append(f"and {len(lines) - _PROBLEMS_SHOWN} more")
    raise InputError("\n  ".join(shown) + (f"\n{remedy}" if remedy else ""))
