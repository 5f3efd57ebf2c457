"""The steps of an import: check every file, choose a recipe, prepare, judge, split and store."""

import logging
import os
from collections.abc import Callable, Sequence, Set
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from adtune.cohorts.matching.collection import Collection
from adtune.cohorts.parallel import for_each
from adtune.cohorts.preparation.given_images import (
    GivenImage,
    check_files,
    check_unprepared,
    read_given_images,
)
from adtune.cohorts.preparation.new_scans import Preparation
from adtune.cohorts.preparation.planning import PreparationOptions, choose_recipe, describe
from adtune.cohorts.preparation.steps import BLANK, RESAMPLE, UNORIENTED, Recipe
from adtune.cohorts.quality.checks import Typical, Verdict, check_failures, find_typical
from adtune.cohorts.records import (
    CV,
    TEST,
    LabelledScan,
    Note,
    Scan,
    ScanError,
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
from adtune.workspace.cohorts.galleries import covering, load_gallery, make_gallery, save_gallery
from adtune.workspace.cohorts.same_people import find_same_people
from adtune.workspace.cohorts.scan_cache import ScanCache, StoredScan
from adtune.workspace.cohorts.store import StoredCohort, fingerprint_of, read_volume, save_cohort
from adtune.workspace.root import Workspace

log = logging.getLogger(__name__)

_TYPICAL_FROM = 200
_ASSUMABLE = f"{UNORIENTED} Or accept its format's usual orientation with --assume-orientation."
_SKIPPABLE = "To go on without the files that cannot be read, add --skip-unreadable."
_DISTINCT = "If you know that a subject is not the person they resemble, add --distinct ID."
_ASSUMED = (
    "%d scans have no orientation in their headers. They are taken as stored from right to left, which is "
    "usual for their format. If they are not, left and right are swapped in maps and pictures."
)

Outcome = TypeVar("Outcome")


@dataclass(frozen=True, eq=False)
class ImportPlan:
    """An import whose files were all read once. ``views`` (N, 1, samples) are half their signatures."""

    scans: Sequence[LabelledScan]
    views: np.ndarray
    recipe: Recipe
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
    surveys, unreadable = _attempt(
        lambda path: cache.survey(path, options.window), collection.scans, "Reading"
    )
    blank = [Note(scan.source, BLANK) for scan, survey in surveys if survey.blank]
    usable = [(scan, survey) for scan, survey in surveys if not survey.blank]
    problems = [*collection.problems, *([] if skip_unreadable else unreadable)]
    if not usable:
        refuse([*problems, *unreadable, *blank])
    scans = [scan for scan, _ in usable]
    views = np.array([survey.view for _, survey in usable])[:, None]
    problems += find_copies(scans, views)[1] + settled_sides(scans, views, history)[1]
    unoriented = [Note(scan.source, _ASSUMABLE) for scan, survey in usable if not survey.oriented]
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
    recipe = choose_recipe([Path(scan.source) for scan in scans], [each.grid for _, each in usable], options)
    log.info(describe(recipe))
    synthetic = collection.synthetic or any(survey.synthetic for _, survey in usable)
    return ImportPlan(
        scans, views, recipe, synthetic, [*collection.skipped, *unreadable, *blank], blank, given
    )


def check_dry_run(plan: ImportPlan, earlier: Sequence[StoredCohort]) -> None:
    """As far as it can be seen without storing anything, refuse a template or mask that is someone's scan."""
    if plan.given:
        _check_given_against(earlier, plan.given)
        check_unprepared(plan.given, [scan.source for scan in plan.scans], plan.left_out, plan.recipe)


def distinct_keys(subjects: Sequence[str], scans: Sequence[LabelledScan]) -> set[str]:
    """Of the ``subjects`` that --distinct names, who must be among ``scans``."""
    listed = {subject_key(scan.subject) for scan in scans}
    if unknown := [subject for subject in subjects if subject_key(subject) not in listed]:
        raise InputError(f"--distinct {unknown[0]} has no effect, since no subject has that id. Drop it.")
    return set(map(subject_key, subjects))


def carry_out(
    plan: ImportPlan,
    rule: SplitRule,
    history: History,
    cache: ScanCache,
    earlier: Sequence[StoredCohort],
    distinct: Set[str],
) -> StoredCohort:
    """Prepare and judge the planned scans, split those that pass, and make them the current cohort.

    ``history`` is of the ``earlier`` cohorts. ``distinct`` are keys of subjects that only look like others.
    """
    recipe = plan.recipe
    _check_given_against(earlier, plan.given)
    stored, failed = _attempt(lambda path: cache.prepare(path, recipe), plan.scans, "Preparing")
    _report_work(plan, [each for _, each in stored], len(cache.prepared))
    check_failures(failed, plan.scans)

    judge = _Judge(cache.workspace, recipe.grid)
    typical = judge.typical_of([each.digest for _, each in stored])
    judged = judge.verdicts(stored, typical)
    failed += [Note(record.source, verdict.reason) for record, verdict in judged if verdict.failed]
    check_failures(failed, plan.scans)
    passed = {record: verdict for record, verdict in judged if not verdict.failed}
    doubtful = [Note(record.source, verdict.reason) for record, verdict in passed.items() if verdict.reason]

    signature_of = {each.digest: each.signature for _, each in stored}
    scans = list(passed)
    signatures = np.array([signature_of[record.digest] for record in scans])
    gallery = make_gallery(cache.workspace, scans, recipe.grid, earlier[-1] if earlier else None)
    if plan.given:
        unprepared = [*plan.left_out, *(note.source for note in failed)]
        check_files(plan.given, unprepared, recipe.window, gallery, [scan.source for scan in scans])
    same = find_same_people(scans, signatures, recipe.grid, gallery, history, earlier, distinct)
    records, repeats = split_scans(scans, signatures, rule, history, same)
    cohort = StoredCohort(
        workspace=cache.workspace,
        fingerprint=fingerprint_of(records, recipe.digest, plan.synthetic),
        synthetic=plan.synthetic,
        shape=recipe.grid.shape,
        affine=recipe.grid.affine,
        scans=tuple(records),
        rejected=tuple(replace(record, split="") for record, verdict in judged if verdict.failed),
        skipped=(*plan.skipped, *failed, *repeats),
        flagged=(*plan.flagged, *failed, *doubtful),
    )
    # The preparation travels with every model, so the test set has no part in it.
    unsealed = [record.digest for record in records if record.split == CV]
    preparation = Preparation(recipe, judge.typical_of(unsealed) if unsealed else typical)
    sealed = [(scans[index].subject, known.subject) for index, known in same.earlier if known.split == TEST]
    record_aliases(cache.workspace, sealed)
    save_cohort(cohort, preparation, np.array([signature_of[record.digest] for record in records]))
    positions = {scan.digest: position for position, scan in enumerate(scans)}
    save_gallery(cohort, gallery.part([positions[record.digest] for record in records]))
    return cohort


def _check_given_against(earlier: Sequence[StoredCohort], given: Sequence[GivenImage]) -> None:
    for cohort in covering(earlier, (CV, TEST)) if given else ():
        if gallery := load_gallery(cohort, keep=False):
            for image in given:
                image.check_people(gallery, [scan.source for scan in cohort.scans])


@dataclass(frozen=True)
class _Judge:
    """Quality control of stored volumes, which are read one at a time."""

    workspace: Workspace
    grid: Grid

    def picture(self, digest: str) -> np.ndarray:
        return thumbnail(read_volume(self.workspace, digest), self.grid)

    def typical_of(self, digests: Sequence[str]) -> Typical:
        # Digests are as good as random, so the lowest ones are a fair sample.
        return find_typical([self.picture(digest) for digest in sorted(digests)[:_TYPICAL_FROM]], self.grid)

    def verdicts(
        self, stored: Sequence[tuple[LabelledScan, StoredScan]], typical: Typical
    ) -> list[tuple[ScanRecord, Verdict]]:
        def judge(pair: tuple[LabelledScan, StoredScan]) -> tuple[ScanRecord, Verdict]:
            scan, prepared = pair
            verdict = typical.judge(self.picture(prepared.digest))
            return ScanRecord(**asdict(scan), digest=prepared.digest, quality=verdict.score), verdict

        return for_each(judge, stored, "Checking")


def split_scans(
    scans: Sequence[Scan], signatures: np.ndarray, rule: SplitRule, history: History, same: SamePeople
) -> tuple[list[Scan], list[Note]]:
    """The scans with their side of the test line, and notes on the repeats that were dropped."""
    repeats, copies = find_copies(scans, signatures)
    twice = people_twice(scans, same.within, copies)
    settled, conflicts = settled_sides(scans, signatures, history, same.earlier)
    by_likeness = twice or (conflicts and conflicts != settled_sides(scans, signatures, history)[1])
    refuse(copies + twice + conflicts, _DISTINCT if by_likeness else "")
    sides = draw_test_set(list(first_scans(scans).values()), settled, rule)
    if history.scans and settled:
        log.info("%d subjects keep their side of the test line.", len(settled))
    kept = [
        replace(scan, split=sides[scan.subject]) for index, scan in enumerate(scans) if index not in repeats
    ]
    return kept, list(repeats.values())


def _attempt(
    work: Callable[[Path], Outcome], scans: Sequence[LabelledScan], description: str
) -> tuple[list[tuple[LabelledScan, Outcome]], list[Note]]:
    """The scans that ``work`` succeeded on, with its results, and notes on the others."""

    def attempt(scan: LabelledScan) -> Outcome | Note:
        try:
            return work(Path(scan.source))
        except ScanError as error:
            return error.note

    outcomes = for_each(attempt, scans, description)
    done = [(scan, each) for scan, each in zip(scans, outcomes, strict=True) if not isinstance(each, Note)]
    return done, [each for each in outcomes if isinstance(each, Note)]


def _report_work(plan: ImportPlan, stored: Sequence[StoredScan], fresh: int) -> None:
    if fresh < len(plan.scans):
        log.info("Prepared %d new or changed scans, and reused %d.", fresh, len(plan.scans) - fresh)
    strays = sum(each.registered for each in stored)
    if plan.recipe.alignment == RESAMPLE and strays:
        log.info("Scans that did not fit the template, and were registered to it: %d.", strays)
