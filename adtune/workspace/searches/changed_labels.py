"""Noticing that a later import has changed the diagnoses that a search rests on."""

from adtune.cohorts.changes import diagnoses_now
from adtune.cohorts.records import CV, TEST, ScanRecord
from adtune.workspace.cohorts.index import all_fingerprints, current_fingerprint
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import Workspace
from adtune.workspace.searches.records import SearchRecord


def relabelled_subjects(workspace: Workspace, search: SearchRecord) -> list[str]:
    """Its subjects, on either side of the test line, whose diagnosis has been changed by a later import.

    A scan's diagnosis is that of the latest import which had it, since a subset may have followed.
    """
    if (current := current_fingerprint(workspace)) == search.cohort:
        return []
    cohort, imports = load_cohort(workspace, search.cohort), all_fingerprints(workspace)
    used = [scan for split in (CV, TEST) for scan in cohort.task(search.task, split).scans]
    diagnoses: dict[ScanRecord, str] = {}
    since = [each for each in imports[imports.index(search.cohort) + 1 :] if each != current]
    for fingerprint in (*since, current):
        later = load_cohort(workspace, fingerprint)
        diagnoses |= diagnoses_now(used, [*later.scans, *later.rejected], later.skipped)
    return sorted({scan.subject for scan, diagnosis in diagnoses.items() if diagnosis != scan.diagnosis})


def relabelled_warning(subjects: int) -> str:
    return (
        f"This search is out of date: a later import changed the diagnosis of {subjects} of its subjects, "
        "and its model and scores rest on the old diagnoses. Search again under a new --name."
    )
