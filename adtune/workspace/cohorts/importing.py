"""The steps of an import: check every file, choose a preparation, prepare, check quality, split and store."""

import logging
import os
from collections.abc import Sequence, Set
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from adtune.cohorts.matching.collection import Collection
from adtune.cohorts.parallel import for_each, try_each
from adtune.cohorts.preparation.planning import PreparationOptions, choose_preparation
from adtune.cohorts.preparation.steps import BLANK, RESAMPLE, UNORIENTED, Preparation
from adtune.cohorts.preparation.template_checks import (
    GivenImage,
    check_files,
    check_unprepared,
    read_given_images,
)
from adtune.cohorts.quality.checks import (
    QualityReference,
    QualityResult,
    check_failures,
    fit_quality_reference,
)
from adtune.cohorts.records import (
    CV,
    TEST,
    LabelledScan,
    Note,
    Scan,
    ScanRecord,
    first_scans,
    refuse,
)
from adtune.cohorts.spatial.grids import Grid
from adtune.cohorts.spatial.similarity import thumbnail
from adtune.cohorts.splits.assignment import SplitRule, draw_test_set
from adtune.cohorts.splits.leakage import History, SamePeople, find_copies, people_twice, settled_sides
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.errors import InputError
from adtune.workspace.aliases import record_aliases
from adtune.workspace.cohorts.galleries import covering_cohorts, load_gallery, make_gallery, save_gallery
from adtune.workspace.cohorts.same_people import find_same_people
from adtune.workspace.cohorts.scan_cache import ScanCache, StoredScan
from adtune.workspace.cohorts.store import StoredCohort, fingerprint_of, read_volume, save_cohort
from adtune.workspace.root import Workspace

log = logging.getLogger(__name__)

_REFERENCE_SCANS = 200
_ASSUMABLE = f"{UNORIENTED} Or accept its format's usual orientation with --assume-orientation."
_SKIPPABLE = "To go on without the files that cannot be read, add --skip-unreadable."
_DISTINCT = "If you know that a subject is not the person they resemble, add --distinct ID."
_ASSUMED = (
    "%d scans have no orientation in their headers. They are taken as stored from right to left, which is "
    "usual for their format. If they are not, left and right are swapped in maps and pictures."
)


@dataclass(frozen=True, eq=False)
class ImportPlan:
    """An import whose files were all read once. ``views`` (N, 1, samples) are half their signatures."""

    scans: Sequence[LabelledScan]
    views: np.ndarray
    preparation: Preparation
    synthetic: bool
    skipped: Sequence[Note]
    flagged: Sequence[Note]
    given: Sequence[GivenImage]

    @property
    def left_out(self) -> list[str]:
        """The files that were listed or found, and are not among ``scans``."""
        sources = {note.source for note in self.skipped} - {scan.source for scan in self.scans}
        return sorted(filter(os.path.exists, sources))


def plan_import(
    collection: Collection,
    options: PreparationOptions,
    history: History,
    cache: ScanCache,
    *,
    skip_unreadable: bool,
) -> ImportPlan:
    """Raises one error with every problem that can be seen before the scans are aligned."""
    infos, unreadable = try_each(
        lambda scan: cache.inspect(Path(scan.source), options.window), collection.scans, "Reading"
    )
    blank = [Note(scan.source, BLANK) for scan, info in infos if info.blank]
    usable = [(scan, info) for scan, info in infos if not info.blank]
    problems = [*collection.problems, *([] if skip_unreadable else unreadable)]
    if not usable:
        refuse([*problems, *unreadable, *blank])
    scans = [scan for scan, _ in usable]
    views = np.array([info.view for _, info in usable])[:, None]
    problems += find_copies(scans, views)[1] + settled_sides(scans, views, history)[1]
    unoriented = [Note(scan.source, _ASSUMABLE) for scan, info in usable if not info.oriented]
    # If every scan is mirrored alike, no score changes. If only some are, it would.
    if unoriented and (options.assume_orientation or len(unoriented) == len(usable)):
        options = replace(options, assume_orientation=True)
        log.info(_ASSUMED, len(unoriented))
    else:
        problems += unoriented
    if problems:
        refuse(problems + blank, _SKIPPABLE if unreadable and not skip_unreadable else "")
    given = read_given_images(options)
    for image in given:
        image.check_views(views, [scan.source for scan in scans])
        image.check_views(history.signatures[:, :1], [scan.source for scan in history.scans])
    preparation = choose_preparation([(Path(scan.source), info.grid) for scan, info in usable], options)
    log.info(preparation.describe())
    synthetic = collection.synthetic or any(info.synthetic for _, info in usable)
    return ImportPlan(
        scans, views, preparation, synthetic, [*collection.skipped, *unreadable, *blank], blank, given
    )


def check_dry_run(plan: ImportPlan, earlier: Sequence[StoredCohort]) -> None:
    """As far as it can be seen without storing anything, refuse a template or mask that is someone's scan."""
    if plan.given:
        _check_given_against(earlier, plan.given)
        check_unprepared(plan.given, [scan.source for scan in plan.scans], plan.left_out, plan.preparation)


def distinct_keys(subjects: Sequence[str], scans: Sequence[LabelledScan]) -> set[str]:
    """Of the ``subjects`` that --distinct names, who must be among ``scans``."""
    listed = {subject_key(scan.subject) for scan in scans}
    if unknown := [subject for subject in subjects if subject_key(subject) not in listed]:
        raise InputError(f"--distinct {unknown[0]} has no effect, since no subject has that id. Drop it.")
    return set(map(subject_key, subjects))


def run_import(
    plan: ImportPlan,
    rule: SplitRule,
    history: History,
    cache: ScanCache,
    earlier: Sequence[StoredCohort],
    distinct: Set[str],
) -> StoredCohort:
    """Prepare and check the planned scans, split those that pass, and make them the current cohort.

    ``history`` is of the ``earlier`` cohorts. ``distinct`` are keys of subjects that only look like others.
    """
    preparation = plan.preparation
    _check_given_against(earlier, plan.given)
    stored, failed = try_each(
        lambda scan: cache.prepare(Path(scan.source), preparation), plan.scans, "Preparing"
    )
    _report_work(plan, [each for _, each in stored], len(cache.prepared))
    check_failures(failed, plan.scans)

    reference = _quality_reference(cache.workspace, [each.digest for _, each in stored], preparation.grid)

    def check(pair: tuple[LabelledScan, StoredScan]) -> tuple[ScanRecord, QualityResult]:
        scan, prepared = pair
        quality = reference.check(thumbnail(read_volume(cache.workspace, prepared.digest), preparation.grid))
        return ScanRecord(**asdict(scan), digest=prepared.digest, quality=quality.score), quality

    checked = for_each(check, stored, "Checking")
    failed += [Note(record.source, quality.reason) for record, quality in checked if quality.failed]
    check_failures(failed, plan.scans)
    passed = {record: quality for record, quality in checked if not quality.failed}
    doubtful = [Note(record.source, quality.reason) for record, quality in passed.items() if quality.reason]

    signature_of = {each.digest: each.signature for _, each in stored}
    scans = list(passed)
    signatures = np.array([signature_of[record.digest] for record in scans])
    gallery = make_gallery(cache.workspace, scans, preparation.grid, earlier[-1] if earlier else None)
    if plan.given:
        unprepared = [*plan.left_out, *(note.source for note in failed)]
        check_files(plan.given, unprepared, preparation.window, gallery, [scan.source for scan in scans])
    same = find_same_people(scans, signatures, preparation.grid, gallery, history, earlier, distinct)
    records, repeats = split_scans(scans, signatures, rule, history, same)
    cohort = StoredCohort(
        workspace=cache.workspace,
        fingerprint=fingerprint_of(records, preparation, plan.synthetic),
        synthetic=plan.synthetic,
        grid=preparation.grid,
        scans=tuple(records),
        rejected=tuple(replace(record, split="") for record, quality in checked if quality.failed),
        skipped=(*plan.skipped, *failed, *repeats),
        flagged=(*plan.flagged, *failed, *doubtful),
    )
    # The preparation travels with every model, so the test set has no part in it.
    if unsealed := [record.digest for record in records if record.split == CV]:
        reference = _quality_reference(cache.workspace, unsealed, preparation.grid)
    sealed = [(scans[index].subject, known.subject) for index, known in same.earlier if known.split == TEST]
    record_aliases(cache.workspace, sealed)
    positions = {scan.digest: position for position, scan in enumerate(scans)}
    kept = [positions[record.digest] for record in records]
    save_cohort(cohort, replace(preparation, quality=reference), signatures[kept])
    save_gallery(cohort, gallery.part(kept))
    return cohort


def _check_given_against(earlier: Sequence[StoredCohort], given: Sequence[GivenImage]) -> None:
    for cohort in covering_cohorts(earlier, (CV, TEST)) if given else ():
        if gallery := load_gallery(cohort, keep=False):
            for image in given:
                image.check_people(gallery, [scan.source for scan in cohort.scans])


def _quality_reference(workspace: Workspace, digests: Sequence[str], grid: Grid) -> QualityReference:
    # Digests are as good as random, so the lowest ones are a fair sample.
    sample = sorted(digests)[:_REFERENCE_SCANS]
    return fit_quality_reference([thumbnail(read_volume(workspace, digest), grid) for digest in sample], grid)


def split_scans(
    scans: Sequence[Scan], signatures: np.ndarray, rule: SplitRule, history: History, same: SamePeople
) -> tuple[list[Scan], list[Note]]:
    """The scans with their side of the test line, and notes on the repeats that were dropped."""
    repeats, copies = find_copies(scans, signatures)
    twice = people_twice(scans, same.within, copies)
    settled, conflicts = settled_sides(scans, signatures, history, same.earlier)
    by_similarity = twice or (conflicts and conflicts != settled_sides(scans, signatures, history)[1])
    refuse(copies + twice + conflicts, _DISTINCT if by_similarity else "")
    sides = draw_test_set(list(first_scans(scans).values()), settled, rule)
    if history.scans and settled:
        log.info("%d subjects keep their side of the test line.", len(settled))
    kept = [
        replace(scan, split=sides[scan.subject]) for index, scan in enumerate(scans) if index not in repeats
    ]
    return kept, list(repeats.values())


def _report_work(plan: ImportPlan, stored: Sequence[StoredScan], fresh: int) -> None:
    if fresh < len(plan.scans):
        log.info("Prepared %d new or changed scans, and reused %d.", fresh, len(plan.scans) - fresh)
    strays = sum(each.registered for each in stored)
    if plan.preparation.alignment == RESAMPLE and strays:
        log.info("Scans that did not fit the template, and were registered to it: %d.", strays)
