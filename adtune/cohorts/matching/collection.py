"""From tables and a folder of scans to a list of labelled scans. No voxel is read here."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from adtune.cohorts.matching.candidates import Candidate, found_candidates, listed_candidates
from adtune.cohorts.matching.joining import Joined, join
from adtune.cohorts.matching.selection import ALL, BASELINE, MAX_DAYS, Selection
from adtune.cohorts.matching.tracers import keep_one_tracer
from adtune.cohorts.matching.versions import best_version, level_of
from adtune.cohorts.records import LabelledScan, Note, Notes, ScanError, refuse
from adtune.cohorts.tables.labels import KNOWN_DIAGNOSES
from adtune.cohorts.tables.rows import Row
from adtune.cohorts.tables.study import read_study
from adtune.cohorts.tables.subject_ids import ADNI_ID, adni_site, subject_name
from adtune.cohorts.tables.visits import is_follow_up, is_same_visit, visit_order
from adtune.errors import InputError
from adtune.escapes import visible

log = logging.getLogger(__name__)

MAX_SCANS = 50_000


@dataclass(frozen=True)
class Collection:
    """``scans`` are sorted by subject and then by visit. ``synthetic`` is what the tables say."""

    scans: tuple[LabelledScan, ...]
    skipped: tuple[Note, ...]
    problems: tuple[Note, ...]
    synthetic: bool


def collect(
    tables: Sequence[str | PathLike[str]],
    images: str | PathLike[str] | None = None,
    selection: Selection | None = None,
    *,
    keep_problems: bool = False,
) -> Collection:
    """Without ``images``, scans are looked for beside the tables.

    One ``InputError`` lists all the problems, unless the caller asks to ``keep_problems`` and add its own.
    """
    selection = selection or Selection()
    paths = [Path(table).expanduser().absolute() for table in tables]
    folder = Path(images).expanduser().absolute() if images else None
    if folder and not folder.is_dir():
        raise InputError(f"--images {folder} is not a folder.")
    notes = Notes()
    rows = read_study(paths, selection, notes)
    if listing := [row for row in rows if "path" in row.table.columns]:
        candidates = listed_candidates(listing, folder, selection.exclude, notes)
    else:
        candidates = found_candidates(rows, folder or paths[0].parent, selection.exclude, notes)
    if len(candidates) > MAX_SCANS:
        raise InputError(f"There are {len(candidates):,} scans, and the limit is {MAX_SCANS:,}.")
    selection = replace(selection, visits=selection.visits or (ALL if listing else BASELINE))
    candidates = keep_one_tracer(candidates, selection.tracer, notes)

    rows_of: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        rows_of[row.key].append(row)
    joined_of: dict[str, list[Joined]] = defaultdict(list)
    for candidate in candidates:
        joined_of[candidate.key].append(join(candidate, rows_of[candidate.key], selection))
    chosen = [each for key in sorted(joined_of) for each in _choose(joined_of[key], selection, notes)]
    if not chosen and not notes.problems:
        raise InputError(_nothing_left(notes.skipped, listed=bool(listing)))
    if not notes.problems:
        _check_max_days([each for scans in joined_of.values() for each in scans], selection.max_days)
        if selection.visits == BASELINE:
            _check_baselines([joined for joined, _ in chosen])
    if not listing:
        _report_choices([joined.candidate for joined, _ in chosen], selection)
    if not keep_problems:
        refuse(notes.problems)
    synthetic = any(row.synthetic for row in rows)
    return Collection(_describe(chosen), tuple(notes.skipped), tuple(notes.problems), synthetic)


def _check_max_days(scans: Sequence[Joined], max_days: int) -> None:
    """Refuse a limit that is never applied, unless the dates that are joined keep to it anyway."""
    if max_days == MAX_DAYS or any(scan.by_date or scan.days_after_baseline is not None for scan in scans):
        return
    longest = max((gap for scan in scans for gap in scan.gaps), default=None)
    if longest is None or longest > max_days:
        raise InputError(
            f"--max-days {max_days} has no effect, since no scan is joined to its diagnosis by date: "
            "each has its own row, or one of the same visit. Drop it."
        )


def _check_baselines(chosen: Sequence[Joined]) -> None:
    undated: dict[str, Path] = {}
    for scan in chosen:
        file = scan.candidate.path
        if not (scan.visit or scan.day) and undated.setdefault(scan.candidate.key, file) != file:
            raise InputError(
                f"--visits baseline cannot choose among the scans of {scan.candidate.subject}, since they "
                "have no visit or date. Add a column of visits or dates to the table, or drop it."
            )


def _choose(scans: list[Joined], selection: Selection, notes: Notes) -> list[tuple[Joined, str]]:
    """One subject's usable scans with their diagnoses, in the order of their visits."""
    chosen: list[tuple[Joined, str]] = []
    for position, visit in enumerate(_by_visit(scans)):
        baseline = position == 0 and not _is_follow_up(visit[0], selection.max_days)
        labelled = {}
        for scan in visit:
            if diagnosis := _diagnose(scan, baseline, selection, notes):
                labelled[scan.candidate] = (scan, diagnosis)
        if len({diagnosis for _, diagnosis in labelled.values()}) > 1:
            listed = ", ".join(f"{scan.candidate.name} ({name})" for scan, name in labelled.values())
            reason = f"its scans have different diagnoses, and no visit or date puts them in order: {listed}."
            notes.problems.append(Note(visit[0].candidate.subject, reason))
        elif all(candidate.listed for candidate in labelled):
            chosen += labelled.values()
        elif best := best_version(list(labelled), notes):
            chosen.append(labelled[best])
    return chosen


def _by_visit(scans: list[Joined]) -> list[list[Joined]]:
    """The scans of each visit, earliest first. Scans that share a date or a visit code are one visit."""
    if all(scan.day for scan in scans):
        scans = sorted(scans, key=lambda scan: (scan.day, visit_order(scan.visit), scan.candidate.name))
    else:
        scans = sorted(scans, key=lambda scan: (visit_order(scan.visit), str(scan.day), scan.candidate.name))
    visits = [[scans[0]]]
    for scan in scans[1:]:
        last = visits[-1][-1]
        if scan.visit and last.visit:
            same_day = bool(scan.candidate.day) and scan.candidate.day == last.candidate.day
            together = same_day or is_same_visit((scan.visit, last.visit), (scan.day, last.day))
        else:
            together = scan.day == last.day
        if together:
            visits[-1].append(scan)
        else:
            visits.append([scan])
    return visits


def _is_follow_up(scan: Joined, max_days: int) -> bool:
    if is_follow_up(scan.visit, adni=bool(ADNI_ID.fullmatch(scan.candidate.subject))):
        return True
    return (scan.days_after_baseline or 0) > max_days


def _diagnose(scan: Joined, baseline: bool, selection: Selection, notes: Notes) -> str:
    """The scan's diagnosis, or "" after noting why it is not used."""
    if not scan.is_selected(selection):
        reason = "--where leaves it out"
    elif selection.visits == BASELINE and not baseline:
        reason = "it is not from the baseline visit (--visits all takes it)"
    else:
        try:
            label = scan.label(baseline=baseline)
        except ScanError as error:
            notes.problems.append(error.note)
            return ""
        if label and label.diagnosis:
            return label.diagnosis
        if label:
            reason = f"its label '{label.text}' is not {KNOWN_DIAGNOSES} (--label can map it)"
        elif not scan.visit_rows and any(row.label and (row.visit or row.day) for row in scan.subject_rows):
            reason = f"it has no diagnosis at its visit or within {selection.max_days} days"
        elif baseline or (scan.candidate.listed and not any(row.group for row in scan.visit_rows)):
            reason = "its diagnosis is empty"
        else:
            reason = f"it is a follow-up with no diagnosis at its visit or within {selection.max_days} days"
    notes.skip(scan.candidate.path, reason)
    return ""


def _describe(chosen: list[tuple[Joined, str]]) -> tuple[LabelledScan, ...]:
    names: dict[str, str] = {}
    sites: dict[str, str] = {}
    scans = []
    for joined, diagnosis in chosen:
        rows = [*joined.visit_rows, *joined.subject_rows]
        spellings = [joined.candidate.subject, *(row.subject for row in rows)]
        spelling = next(filter(ADNI_ID.fullmatch, spellings), rows[0].subject)
        subject = names.setdefault(joined.candidate.key, subject_name(spelling))
        ages = [row.age for row in rows if row in joined.visit_rows or not (row.visit or row.day)]
        site = next((row.site for row in rows if row.site), adni_site(subject))
        scan = LabelledScan(
            subject=subject,
            diagnosis=diagnosis,
            visit=joined.visit or str(joined.day or ""),
            age=next(filter(None, ages), None),
            sex=next((row.sex for row in rows if row.sex), ""),
            site=sites.setdefault(site.casefold(), site),
            source=str(joined.candidate.path),
            split=next((row.split for row in rows if row.split), ""),
        )
        scans.append(scan)
    return tuple(scans)


def _report_choices(candidates: list[Candidate], selection: Selection) -> None:
    log.info(
        "Visits: %s. Rows are found by image id, else by visit, else by the nearest date within %d days.",
        selection.visits,
        selection.max_days,
    )
    levels = Counter(map(level_of, candidates))
    if set(levels) - {"plain"}:
        used = ", ".join(f"{level} ({count})" for level, count in levels.most_common())
        log.info("Using the most processed version of each acquisition: %s.", used)


def _nothing_left(skipped: list[Note], *, listed: bool) -> str:
    reasons = Counter(note.reason for note in skipped)
    example = {note.reason: note.source for note in reversed(skipped)}
    lines = [
        f"{count} left out, such as {example[reason]}: {reason}" for reason, count in reasons.most_common(8)
    ]
    remedy = [] if listed else ["Give the scans' folder with --images, or list the files in a path column."]
    return "\n  ".join(["No scan with a diagnosis is left.", *map(visible, lines), *remedy])
