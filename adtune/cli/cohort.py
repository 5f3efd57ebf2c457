"""``adtune cohort``."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

import adtune
from adtune.cli.options import JsonOption, WorkspaceOption
from adtune.cli.output import call, results, synthetic_note

if TYPE_CHECKING:
    from adtune.cohorts.changes import Changes
    from adtune.cohorts.records import Note
    from adtune.cohorts.summary import CohortSummary, Group

_SOURCES_SHOWN = 3
_REASONS_SHOWN = 20


def cohort(
    sheet_scans: Annotated[
        int, typer.Option(metavar="N", help="How many of the worst scans the contact sheet shows.")
    ] = 40,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the cohort's demographics, splits and quality, and draw a contact sheet."""
    call(adtune.cohort, _show, locals())


def _show(summary: "CohortSummary") -> None:
    show_cohort(summary)
    results.print(summary.preparation)
    if summary.contact_sheet:
        results.print(f"Contact sheet, worst first: {summary.contact_sheet}")


def show_cohort(summary: "CohortSummary") -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    name = f"Cohort {summary.fingerprint}" if summary.fingerprint else "Dry run, before quality control"
    results.print(
        f"{name}{synthetic_note(summary.synthetic)}: {summary.subjects} subjects, "
        f"{summary.scans} scans, {len(summary.test_subjects)} subjects in the test set."
    )
    table = Table("Diagnosis", "Split", "Subjects", "Age", "Sex", "Sites", box=box.SIMPLE_HEAD)
    for group in summary.groups:
        sexes = Text(", ".join(f"{count} {sex}" for sex, count in group.sexes.items()))
        table.add_row(
            group.diagnosis, group.split, str(group.subjects), _age(group), sexes, str(group.sites or "")
        )
    results.print(table)
    skipped = set(summary.skipped)
    _show_notes("Left out", summary.skipped)
    _show_notes("Flagged, but kept", [note for note in summary.flagged if note not in skipped])
    if summary.changes:
        _show_changes(summary.changes, done=summary.fingerprint is not None)
    for warning in summary.confounding:
        results.print(warning)


def _show_changes(changes: "Changes", *, done: bool) -> None:
    if changes.unchanged:
        results.print(f"Nothing {'changed' if done else 'would change'}: this is the same cohort as before.")
        return
    results.print(
        f"This {'replaces' if done else 'would replace'} cohort {changes.replaces}. Subjects: "
        f"{len(changes.added)} added, {len(changes.removed)} removed, {len(changes.relabelled)} relabelled."
    )
    kinds = {
        "Added": changes.added,
        "Removed": changes.removed,
        "With another diagnosis": changes.relabelled,
        "With another id": changes.renamed,
        "With added, removed or changed scans": changes.scans,
        "With another age, sex or site": changes.details,
    }
    for kind, subjects in kinds.items():
        if subjects:
            more = f" and {len(subjects) - _SOURCES_SHOWN} more" if len(subjects) > _SOURCES_SHOWN else ""
            results.print(f"  {kind}: {', '.join(subjects[:_SOURCES_SHOWN])}{more}")
    if changes.preparation:
        results.print("  The preparation differs: the grid, alignment, template, reference region or frames.")
    if changes.searches:
        results.print(f"Searches that stay tied to their earlier cohort: {', '.join(changes.searches)}.")


def _age(group: "Group") -> str:
    if group.age_mean is None:
        return ""
    return f"{group.age_mean:.1f}" + ("" if group.age_sd is None else f" (sd {group.age_sd:.1f})")


def _show_notes(heading: str, notes: "list[Note]") -> None:
    if not notes:
        return
    sources = defaultdict(list)
    for note in notes:
        sources[note.reason].append(note.source)
    results.print(f"{heading}: {len(notes)} (--json lists them all)")
    for reason, named in list(sources.items())[:_REASONS_SHOWN]:
        results.print(f"  {len(named)}: {reason}")
        for source in named[:_SOURCES_SHOWN]:
            results.print(f"      {source}", style="dim")
