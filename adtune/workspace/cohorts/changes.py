"""What an import replaces in a workspace."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from adtune.cohorts.changes import Changes, changed_subjects
from adtune.cohorts.preparation.steps import Preparation, UnusableScan
from adtune.cohorts.records import LabelledScan, ScanRecord
from adtune.errors import InputError
from adtune.workspace.cohorts.importing import ImportPlan
from adtune.workspace.cohorts.index import cohorts_of_searches
from adtune.workspace.cohorts.scan_cache import ScanCache
from adtune.workspace.cohorts.store import StoredCohort, fingerprint_of, load_cohort
from adtune.workspace.root import Workspace


def replaced_cohort(workspace: Workspace) -> StoredCohort | None:
    """The current cohort. None if there is none yet, or if the import has to restore it."""
    try:
        return load_cohort(workspace)
    except InputError:
        return None


def changes_to(
    before: StoredCohort, scans: Sequence[ScanRecord], preparation: Preparation, *, synthetic: bool
) -> Changes:
    fingerprint = fingerprint_of(scans, preparation, synthetic)
    unchanged = fingerprint == before.fingerprint
    same_preparation = fingerprint_of(before.scans, preparation, before.synthetic) == before.fingerprint
    searches = {} if unchanged else cohorts_of_searches(before.workspace)
    return Changes(
        replaces=before.fingerprint,
        unchanged=unchanged,
        preparation=not same_preparation,
        searches=[name for name, cohort in searches.items() if cohort != fingerprint],
        **changed_subjects(before.scans, scans, same_preparation=same_preparation),
    )


def planned_changes(before: StoredCohort, scans: Sequence[LabelledScan], plan: ImportPlan) -> Changes:
    """For a dry run, which has no digests: a scan that reads as one of ``before`` is given its digest."""
    stored = zip(before.scans, before.signatures(before.scans), strict=True)
    digests = {signature[0].tobytes(): scan.digest for scan, signature in stored}
    digest_of = {
        scan.source: digests.get(views[0].tobytes(), scan.source)
        for scan, views in zip(plan.scans, plan.views, strict=True)
    }
    failed = {note.source for note in set(before.flagged) & set(before.skipped)}
    records = [
        ScanRecord(**asdict(scan), digest=digest_of[scan.source], quality=1.0)
        for scan in scans
        if scan.source not in failed or not _fails_again(before, Path(scan.source), plan.preparation)
    ]
    return changes_to(before, records, plan.preparation, synthetic=plan.synthetic)


def _fails_again(before: StoredCohort, path: Path, preparation: Preparation) -> bool:
    """For a file that failed preparation or quality control, and may have been replaced since."""
    try:
        digest = ScanCache(before.workspace, writable=False).prepare(path, preparation).digest
    except UnusableScan:
        return True
    return any(scan.digest == digest for scan in before.rejected)
