"""What has happened in the workspace, beside a search, that bears on its scores."""

import logging
from functools import cache

from adtune.cohorts.changes import diagnoses_now
from adtune.cohorts.records import CV, TEST, ScanRecord
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.workspace.cohorts.index import all_fingerprints, current_fingerprint
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.files import DamagedFile
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger, search_folders
from adtune.workspace.searches.records import SearchRecord

log = logging.getLogger(__name__)


def count_other_searches(workspace: Workspace, search: SearchRecord) -> int:
    """Those that have run a trial of the same task on any of its subjects, under whatever ids."""

    @cache
    def ids_and_scans(fingerprint: str) -> set[str]:
        scans = load_cohort(workspace, fingerprint).task(search.task, CV).scans
        return {subject_key(scan.subject) for scan in scans} | {scan.digest for scan in scans}

    def shares_subjects(other: SearchRecord) -> bool:
        same = other.cohort == search.cohort
        return same or not ids_and_scans(other.cohort).isdisjoint(ids_and_scans(search.cohort))

    count = 0
    for folder in search_folders(workspace):
        try:
            ledger = Ledger(folder)
            if folder.name != search.name and ledger.search.task == search.task and ledger.trial_numbers():
                count += shares_subjects(ledger.search)
        except DamagedFile as error:  # It must not cost this search its result.
            log.warning(f"The search '{folder.name}' is counted as one on the same subjects. {error}")
            count += 1
    return count


def relabelled_subjects(workspace: Workspace, search: SearchRecord) -> list[str]:
    """Its subjects, on either side of the test line, whose diagnosis has been changed by a later import.

    A scan's diagnosis is that of the latest import which had it, since a subset may have followed.
    """
    if (current := current_fingerprint(workspace)) == search.cohort:
        return []
    cohort, imports = load_cohort(workspace, search.cohort), all_fingerprints(workspace)
    used = [scan for split in (CV, TEST) for scan in cohort.task(search.task, split).scans]
    diagnoses: dict[ScanRecord, str] = {}
    for fingerprint in [
        *(each for each in imports[imports.index(search.cohort) + 1 :] if each != current),
        current,
    ]:
        later = load_cohort(workspace, fingerprint)
        diagnoses |= diagnoses_now(used, [*later.scans, *later.rejected], later.skipped)
    return sorted({scan.subject for scan, diagnosis in diagnoses.items() if diagnosis != scan.diagnosis})
