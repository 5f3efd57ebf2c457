"""Importing tables and scans into a workspace."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from adtune.api.cohort import summarise_cohort
from adtune.cohorts.collection import gather
from adtune.cohorts.frames import parse_window
from adtune.cohorts.planning import AUTO, BRAIN, Wishes
from adtune.cohorts.records import first_scans
from adtune.cohorts.selection import MAX_DAYS, selection_of
from adtune.cohorts.splits import SplitRule, draw_test_set
from adtune.cohorts.summary import CohortSummary, summarise_scans
from adtune.workspace.cohort_cache import ScanCache, importing
from adtune.workspace.cohort_import import carry_out, plan_import, split_scans
from adtune.workspace.cohort_store import load_history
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
    seed: int = 0,
    skip_unreadable: bool = False,
    dry_run: bool = False,
    workspace: PathLike | None = None,
) -> CohortSummary:
    """Make the tables' scans the workspace's cohort, and seal a test set.

    ``columns`` maps a role to a header (``{"subject": "Code"}``), ``labels`` a word to a diagnosis, and
    ``where`` a column to its allowed values. The other options are those of ``adtune import``.
    """
    selection = selection_of(
        columns=columns, labels=labels, where=where, tracer=tracer, visits=visits, max_days=max_days,
        exclude=exclude,
    )  # fmt: skip
    window = parse_window(frames) if frames else None
    wishes = Wishes(
        align=align,
        template=Path(template).expanduser() if template else None,
        reference=os.path.expanduser(reference),  # noqa: PTH111 (Path would turn the file ./brain into brain)
        voxel_size=voxel_size,
        window=window,
        assume_orientation=assume_orientation,
    )
    rule = SplitRule(test_fraction, cv_per_class, seed)
    home = find_workspace(workspace)
    collection = gather([tables] if isinstance(tables, str | os.PathLike) else tables, images, selection)

    if dry_run:
        history = load_history(home)
        cache = ScanCache(home, writable=False)
        plan = plan_import(collection, wishes, history, cache, skip_unreadable=skip_unreadable)
        scans, repeats = split_scans(plan.scans, plan.views, rule, history)
        skipped = [*plan.skipped, *repeats]
        return summarise_scans(
            scans, plan.recipe, synthetic=plan.synthetic, skipped=skipped, flagged=plan.flagged
        )
    with importing(home) as cache:
        history = load_history(home)
        plan = plan_import(collection, wishes, history, cache, skip_unreadable=skip_unreadable)
        # An impossible split is refused now, and not after hours of registration.
        draw_test_set(list(first_scans(plan.scans).values()), {}, rule)
        return summarise_cohort(carry_out(plan, rule, history, cache))
