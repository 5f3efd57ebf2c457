"""Importing tables and scans into a workspace."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from adtune.api.cohort import summarise_cohort
from adtune.cohorts.io.frames import parse_window
from adtune.cohorts.io.scans import is_dynamic
from adtune.cohorts.matching.collection import collect
from adtune.cohorts.matching.selection import MAX_DAYS, selection_of
from adtune.cohorts.preparation.planning import AUTO, PreparationOptions
from adtune.cohorts.preparation.steps import BRAIN
from adtune.cohorts.records import first_scans
from adtune.cohorts.splits.assignment import SplitRule, draw_test_set
from adtune.cohorts.splits.leakage import History, SamePeople
from adtune.cohorts.splits.options import note_missed_size, with_requirements
from adtune.cohorts.summary import CohortSummary, summarise_scans
from adtune.errors import InputError
from adtune.evaluation.confounding import cohort_warnings
from adtune.workspace.cohorts.changes import changes_to, planned_changes, replaced_cohort
from adtune.workspace.cohorts.importing import (
    ImportPlan,
    check_dry_run,
    distinct_keys,
    plan_import,
    run_import,
    split_scans,
)
from adtune.workspace.cohorts.scan_cache import ScanCache, importing
from adtune.workspace.cohorts.store import StoredCohort, check_cohorts, history_of
from adtune.workspace.files import DamagedFile
from adtune.workspace.root import PathLike, find_workspace


def import_cohort(
    tables: PathLike | Sequence[PathLike],
    *,
    images: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    where: Mapping[str, str | Sequence[str]] | None = None,
    tracer: str | None = None,
    visits: str | None = None,
    max_days: int = MAX_DAYS,
    exclude: str | Sequence[str] = (),
    frames: str | None = None,
    assume_orientation: bool = False,
    align: str = AUTO,
    template: PathLike | None = None,
    reference: PathLike = BRAIN,
    voxel_size: float | None = None,
    test_fraction: float | None = None,
    cv_per_class: int | None = None,
    seed: int | None = None,
    distinct: str | Sequence[str] = (),
    skip_unreadable: bool = False,
    dry_run: bool = False,
    workspace: PathLike | None = None,
) -> CohortSummary:
    """Make the tables' scans the workspace's cohort, in place of any before it, and seal a test set.

    Args:
        tables: One or more CSV, TSV or Excel tables: ADNI's, BIDS's, or one with a row for each scan and
            the columns subject, diagnosis (AD, MCI or NC) and path.
        images: The scans' folder. Default: the table's folder.
        columns: Headers that adtune does not recognise, by role, as in ``{"subject": "Code"}``.
        labels: The diagnosis that a table's word stands for, as in ``{"SMC": "NC"}``.
        where: Take only rows with these values, as in ``{"Phase": ["ADNI1", "ADNI2"]}``.
        tracer: Take only this tracer's scans. Default: the only tracer, else FDG.
        visits: "baseline" or "all". Default: baseline, or all if the table lists paths.
        max_days: The longest gap between a scan and the diagnosis that it is given.
        exclude: Ignore files with this text, or any of these texts, in their path.
        frames: The minutes of a dynamic scan to average, as in "30-60". Default: all.
        assume_orientation: Accept files that state no orientation among files that do.
        align: "register" to the template, "none" if the scans are aligned, or "auto" to decide from them.
        template: Your own template's file, in MNI space.
        reference: The region whose mean scales intensity: "brain", "cerebellum", or a mask's file.
        voxel_size: In mm. Default: 2, or the scans' own if that is 3 or more.
        test_fraction: The share of subjects to seal as the test set. Default: 0.2.
        cv_per_class: Or else, seal all but this many subjects of each class. The papers used 90.
        seed: Draws the test set. Default: 0.
        distinct: The ids of subjects who are not the person whom their scan resembles, such as twins.
        skip_unreadable: Leave missing or damaged files out, and go on.
        dry_run: Check and plan, but write nothing.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        The counts of ``subjects``, ``scans`` and ``classes``, and the scans ``skipped`` or ``flagged``.

    Example:
        >>> adtune.import_cohort("cohort.csv", labels={"SMC": "NC"}, workspace="study").classes
    """
    selection = selection_of(
        columns=columns, labels=labels, where=where, tracer=tracer, visits=visits, max_days=max_days,
        exclude=exclude,
    )  # fmt: skip
    window = None if frames is None else parse_window(frames)
    options = PreparationOptions(
        align=align,
        template=Path(template).expanduser() if template else None,
        reference=os.path.expanduser(reference),  # noqa: PTH111 (Path would turn the file ./brain into brain)
        voxel_size=voxel_size,
        window=window,
        assume_orientation=assume_orientation,
    )
    rule = SplitRule(test_fraction, cv_per_class, seed or 0)
    home = find_workspace(workspace, to_import=True)
    paths = [tables] if isinstance(tables, str | os.PathLike) else tables
    collection = collect(paths, images, selection, keep_problems=True)

    with nullcontext(ScanCache(home, writable=False)) if dry_run else importing(home) as cache:
        earlier, lost = check_cohorts(home)
        if lost and dry_run:
            raise next(iter(lost.values()))
        history, before = history_of(earlier), replaced_cohort(home)
        plan = plan_import(collection, options, history, cache, skip_unreadable=skip_unreadable)
        _check_preparation_options(plan, options, before)
        lookalikes = distinct_keys([distinct] if isinstance(distinct, str) else distinct, plan.scans)
        if not lost:  # Or else the import must give a lost cohort again, which is the stricter check.
            rule = with_requirements(
                rule, plan.scans, [each.scans for each in earlier], seed_given=seed is not None
            )
        if dry_run:
            check_dry_run(plan, earlier)
            return _dry_run(plan, rule, history, before)
        # An impossible split is refused now, and not after hours of registration.
        listed = {scan.subject: scan.split for scan in plan.scans if scan.split}
        draw_test_set(list(first_scans(plan.scans).values()), listed, rule)
        stored = run_import(plan, rule, history, cache, earlier, lookalikes)
        note_missed_size(stored.scans, rule)
        changes = (
            changes_to(before, stored.scans, plan.preparation, synthetic=plan.synthetic) if before else None
        )
        return replace(summarise_cohort(stored), changes=changes)


def _dry_run(
    plan: ImportPlan, rule: SplitRule, history: History, before: StoredCohort | None
) -> CohortSummary:
    scans, repeats = split_scans(plan.scans, plan.views, rule, history, SamePeople())
    note_missed_size(scans, rule)
    summary = summarise_scans(
        scans,
        plan.preparation,
        synthetic=plan.synthetic,
        skipped=[*plan.skipped, *repeats],
        flagged=plan.flagged,
    )
    changes = planned_changes(before, scans, plan) if before else None
    return replace(summary, confounding=cohort_warnings(scans), changes=changes)


def _check_preparation_options(
    plan: ImportPlan, options: PreparationOptions, before: StoredCohort | None
) -> None:
    if options.template and not plan.preparation.template:
        raise InputError(
            f"--template {options.template} has no effect, since the scans do not fit it and stay on their "
            "own grid. Drop it, or give --align register if they show the whole brain."
        )
    # Dropping frames that the cohort was prepared with would give another cohort, and strand its searches.
    with suppress(DamagedFile):
        if before and before.preparation.window == options.window:
            return
    if options.window and not any(is_dynamic(Path(scan.source)) for scan in plan.scans):
        raise InputError("--frames has no effect, since no scan has several time frames. Drop it.")
