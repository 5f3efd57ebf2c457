"""Each cohort's gallery, by which its people are recognised.

    cohorts/FINGERPRINT/gallery.npz    the median scan, and a descriptor for each of the cohort's scans

It is a cache. If it is missing or damaged, it is made again from the stored scans.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from adtune.cohorts.identity.descriptors import DESCRIPTOR_SHAPE, MEDIAN_FROM, MedianScan
from adtune.cohorts.identity.same_person import Gallery
from adtune.cohorts.parallel import for_each
from adtune.cohorts.records import ScanRecord
from adtune.cohorts.spatial.grids import Grid
from adtune.workspace.arrays import read_arrays, write_arrays
from adtune.workspace.cohorts.store import StoredCohort, read_volume
from adtune.workspace.files import DamagedFile, reading
from adtune.workspace.root import Workspace

log = logging.getLogger(__name__)


def make_gallery(
    workspace: Workspace, scans: Sequence[ScanRecord], grid: Grid, similar: StoredCohort | None = None
) -> Gallery:
    """Of stored scans. Where the median is the same, the descriptors of a ``similar`` cohort are reused."""
    # Digests are as good as random, so the lowest ones are a fair sample.
    digests = sorted({scan.digest for scan in scans})
    median = MedianScan.of((read_volume(workspace, digest) for digest in digests[:MEDIAN_FROM]), grid)
    described = {}
    if similar and (cached := _cached(similar)) and cached.median.digest == median.digest:
        described = {scan.digest: row for scan, row in zip(similar.scans, cached.descriptors, strict=True)}
    new = [digest for digest in digests if digest not in described]
    rows = for_each(lambda digest: median.describe(read_volume(workspace, digest), grid), new, "Comparing")
    described |= zip(new, rows, strict=True)
    descriptors = np.array([described[scan.digest] for scan in scans])
    return Gallery.of(median, descriptors, [scan.subject for scan in scans])


def save_gallery(cohort: StoredCohort, gallery: Gallery) -> None:
    median = {"median": gallery.median.volume, "affine": gallery.median.grid.affine}
    digests = np.array([scan.digest for scan in cohort.scans])
    write_arrays(_file(cohort), median | {"descriptors": gallery.descriptors, "digests": digests})


def load_gallery(cohort: StoredCohort, *, keep: bool = True) -> Gallery | None:
    """In the order of ``cohort.scans``. None, after a warning, if it is not cached and a scan is lost.

    Unless ``keep``, the workspace is left untouched.
    """
    if cached := _cached(cohort):
        return cached
    try:
        gallery = make_gallery(cohort.workspace, cohort.scans, cohort.grid)
    except DamagedFile as error:
        log.warning("%s Until then, smoothed or turned copies of that cohort's scans go unrecognised.", error)
        return None
    if keep:
        with suppress(OSError):  # A workspace that is only read may be read-only.
            save_gallery(cohort, gallery)
    return gallery


def covering_cohorts(cohorts: Sequence[StoredCohort], splits: Sequence[str]) -> Iterator[StoredCohort]:
    """Of ``cohorts`` (oldest first), the newest ones that between them hold every scan of those splits."""
    seen: set[str] = set()
    for cohort in reversed(cohorts):
        digests = {scan.digest for scan in cohort.scans if scan.split in splits}
        if not digests <= seen:
            seen |= digests
            yield cohort


def _cached(cohort: StoredCohort) -> Gallery | None:
    with suppress(DamagedFile), reading(_file(cohort)):
        stored = read_arrays(_file(cohort))
        descriptors, median = stored["descriptors"], stored["median"]
        is_of_cohort = stored["digests"].tolist() == [scan.digest for scan in cohort.scans]
        if is_of_cohort and descriptors.shape == (len(cohort.scans), *DESCRIPTOR_SHAPE):
            subjects = [scan.subject for scan in cohort.scans]
            return Gallery.of(MedianScan(median, Grid(median.shape, stored["affine"])), descriptors, subjects)
    return None


def _file(cohort: StoredCohort) -> Path:
    return cohort.folder / "gallery.npz"
