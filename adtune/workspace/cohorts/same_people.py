"""Finding the people whom an import holds twice, or shares with an earlier cohort, under other ids."""

from collections.abc import Collection, Sequence

import numpy as np

from adtune.cohorts.identity.same_person import Gallery
from adtune.cohorts.identity.same_scan import matches
from adtune.cohorts.parallel import for_each
from adtune.cohorts.records import CV, TEST, LabelledScan, ScanRecord
from adtune.cohorts.spatial.grids import Grid
from adtune.cohorts.splits.leakage import History, SamePeople
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.workspace.cohorts.galleries import covering_cohorts, load_gallery
from adtune.workspace.cohorts.store import StoredCohort, read_volume


def find_same_people(
    scans: Sequence[ScanRecord],
    signatures: np.ndarray,
    grid: Grid,
    gallery: Gallery,
    history: History,
    cohorts: Sequence[StoredCohort],
    distinct: Collection[str],
) -> SamePeople:
    """``gallery`` is of ``scans``. The subjects with ``distinct`` keys are nobody else, however alike."""

    def counts(*pair: LabelledScan) -> bool:
        return all(subject_key(scan.subject) not in distinct for scan in pair)

    within = [(a, b) for a, b in gallery.matches_within() if counts(scans[a], scans[b])]
    earlier = [(index, history.scans[known]) for index, known in matches(signatures, history.signatures)]
    new = sorted(set(range(len(scans))) - {index for index, _ in earlier})
    for cohort in covering_cohorts(cohorts, (CV, TEST)) if new else ():
        pairs = _matches_in(cohort, [scans[index] for index in new], grid)
        earlier += [(new[index], known) for index, known in pairs if counts(scans[new[index]], known)]
    return SamePeople(within, earlier)


def _matches_in(
    cohort: StoredCohort, scans: Sequence[ScanRecord], grid: Grid
) -> list[tuple[int, ScanRecord]]:
    gallery = load_gallery(cohort, keep=False)
    if gallery is None:
        return []

    def describe(scan: ScanRecord) -> np.ndarray:
        return gallery.median.describe(read_volume(cohort.workspace, scan.digest), grid)

    descriptors = np.array(for_each(describe, scans, "Comparing"))
    return [(index, cohort.scans[known]) for index, known in gallery.matches(descriptors)]
