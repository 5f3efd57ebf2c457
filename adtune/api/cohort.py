"""Describing the workspace's cohort."""

from dataclasses import replace
from pathlib import Path

from adtune.cohorts.records import ScanRecord
from adtune.cohorts.summary import CohortSummary, summarise_scans
from adtune.errors import InputError
from adtune.evaluation.confounding import cohort_warnings
from adtune.workspace.cohorts.store import StoredCohort, load_cohort
from adtune.workspace.files import replacing
from adtune.workspace.root import PathLike, open_workspace

SHEET_SCANS = 40
MAX_SHEET_SCANS = 1000


def cohort(*, sheet_scans: int = SHEET_SCANS, workspace: PathLike | None = None) -> CohortSummary:
    """Describe the imported cohort, and draw its worst scans on a contact sheet for you to check.

    Args:
        sheet_scans: How many scans the sheet shows. With 0, none is drawn.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        Demographics by class and split (``groups``), each scan's ``quality``, and the ``contact_sheet``.

    Example:
        >>> adtune.cohort(sheet_scans=20, workspace="study").contact_sheet
    """
    if not 0 <= sheet_scans <= MAX_SHEET_SCANS:
        raise InputError(f"--sheet-scans must be from 0 to {MAX_SHEET_SCANS}, not {sheet_scans}.")
    stored = load_cohort(open_workspace(workspace))
    sheet = str(_write_contact_sheet(stored, sheet_scans)) if sheet_scans else None
    return replace(summarise_cohort(stored), contact_sheet=sheet)


def summarise_cohort(stored: StoredCohort) -> CohortSummary:
    summary = summarise_scans(
        stored.scans,
        stored.preparation,
        synthetic=stored.synthetic,
        skipped=stored.skipped,
        flagged=stored.flagged,
    )
    quality = {scan.source: scan.quality for scan in _worst_first(stored)}
    return replace(
        summary, fingerprint=stored.fingerprint, quality=quality, confounding=cohort_warnings(stored.scans)
    )


def _worst_first(stored: StoredCohort) -> list[ScanRecord]:
    flagged = {note.source for note in stored.flagged}
    scans = (*stored.rejected, *stored.scans)
    return sorted(scans, key=lambda scan: (bool(scan.split), scan.source not in flagged, scan.quality))


def _write_contact_sheet(stored: StoredCohort, count: int) -> Path:
    """It shows no diagnoses, so that looking at it tells nothing about the test set's labels."""
    from adtune.cohorts.quality.contact_sheet import Tile, draw_contact_sheet

    scans = _worst_first(stored)
    flagged = {note.source for note in stored.flagged}

    def tile(scan: ScanRecord) -> Tile:
        state = "left out" if not scan.split else "flagged" if scan.source in flagged else ""
        return Tile(f"{scan.subject[:24]} {scan.visit[:12]}  {scan.quality:.3f}", state, stored.read(scan))

    shown = scans[:count]
    kind = "synthetic scans" if stored.synthetic else "scans"
    title = f"{len(shown)} of {len(scans)} {kind}, worst first, with their correlation to the typical scan"
    path = stored.folder / "contact-sheet.png"
    with replacing(path) as partial:
        draw_contact_sheet(partial, title, map(tile, shown), len(shown), stored.preparation.grid)
    return path
