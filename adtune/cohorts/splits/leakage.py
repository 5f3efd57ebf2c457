"""Keeping every person on one side of the test line: within a cohort, and across imports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from adtune.cohorts.identity.same_scan import are_identical, matches
from adtune.cohorts.records import CV, TEST, LabelledScan, Note
from adtune.cohorts.tables.subject_ids import subject_key

_SIDE_NAMES = {CV: "cross-validation", TEST: "the test set"}


@dataclass(frozen=True, eq=False)
class History:
    """Every scan that a workspace ever had in a cohort, and their signatures."""

    scans: Sequence[LabelledScan]
    signatures: np.ndarray


@dataclass(frozen=True)
class SamePeople:
    """Pairs of a cohort's scans that show one person, and its scans paired with those of earlier cohorts."""

    within: Sequence[tuple[int, int]] = ()
    earlier: Sequence[tuple[int, LabelledScan]] = ()


def people_twice(
    scans: Sequence[LabelledScan], pairs: Iterable[tuple[int, int]], reported: Iterable[Note]
) -> list[Note]:
    """A problem for the later scan of each pair that shows one person, unless it is ``reported`` already."""
    sources = {note.source for note in reported}
    originals = {second: first for first, second in sorted(pairs, reverse=True)}
    return [
        Note(
            copy.source,
            f"it shows the same person as {original.source}, but under two subjects, {copy.subject} and "
            f"{original.subject}. Remove one, or give both one id.",
        )
        for copy, original in ((scans[index], scans[originals[index]]) for index in sorted(originals))
        if copy.source not in sources
    ]


def find_copies(scans: Sequence[LabelledScan], signatures: np.ndarray) -> tuple[dict[int, Note], list[Note]]:
    """Harmless repeats within a subject, by index, and the problems: one scan with two ids or diagnoses."""
    originals: dict[int, int] = {}
    for first, second in matches(signatures, signatures):
        # A person's scans are much alike from visit to visit, so among them only an exact copy counts.
        revisit = scans[first].subject == scans[second].subject
        if first != second and (not revisit or are_identical(signatures[first], signatures[second])):
            originals.setdefault(max(first, second), min(first, second))
    repeats, problems = {}, []
    for index, earlier in originals.items():
        copy, original = scans[index], scans[earlier]
        same = f"it is the same scan as {original.source}"
        if copy.subject != original.subject:
            reason = f"{same}, but under two subjects, {copy.subject} and {original.subject}. Remove one."
            problems.append(Note(copy.source, reason))
        elif copy.diagnosis != original.diagnosis:
            problems.append(Note(copy.source, f"{same}, but with another diagnosis. Remove one."))
        else:
            repeats[index] = Note(copy.source, "it repeats another scan of its subject")
    return repeats, problems


def settled_sides(
    scans: Sequence[LabelledScan],
    signatures: np.ndarray,
    history: History,
    recognised: Iterable[tuple[int, LabelledScan]] = (),
) -> tuple[dict[str, str], list[Note]]:
    """The side that each subject is bound to by an earlier import or a split column, and the conflicts.

    ``recognised`` pairs a scan's index with an earlier scan of the same person.
    """
    by_key = {subject_key(scan.subject): scan for scan in history.scans}
    claims: dict[str, dict[str, str]] = defaultdict(dict)
    for scan in scans:
        if earlier := by_key.get(subject_key(scan.subject)):
            claims[scan.subject][earlier.split] = "an earlier import put them in"
        if scan.split:
            claims[scan.subject].setdefault(scan.split, "the split column puts them in")
    copied = [(index, history.scans[known]) for index, known in matches(signatures, history.signatures)]
    for index, earlier in (*copied, *recognised):
        claims[scans[index].subject].setdefault(
            earlier.split, f"their scan was imported as {earlier.subject}, in"
        )

    sides, problems = {}, []
    for subject, reasons in claims.items():
        sides[subject] = next(iter(reasons))
        if len(reasons) > 1:
            conflict = ", but ".join(f"{reason} {_SIDE_NAMES[side]}" for side, reason in reasons.items())
            remedy = "Nobody may cross the test line: correct the table, or import into a new workspace."
            problems.append(Note(subject, f"{conflict}. {remedy}"))
    return sides, problems
