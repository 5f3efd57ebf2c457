"""``adtune reproduce``: the papers' tables, rerun on the workspace's cohort."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from adtune.api.search import search
from adtune.errors import InputError, RunError
from adtune.evaluation.filter_comparison import FilterComparison, compare_filters, mean_ssim
from adtune.evaluation.final_test import load_final_test, run_final_tests
from adtune.evaluation.published import PublishedRow, published_rows
from adtune.evaluation.results import Best, FinalTest
from adtune.reporting.paper_tables import (
    PaperTable,
    ReproducedRow,
    difference_table,
    result_table,
    save_tables,
    ssim_table,
)
from adtune.settings import Settings
from adtune.tasks import classes_of
from adtune.tracking.mirror import publish
from adtune.tuning.forecast import Forecast, forecast
from adtune.tuning.listeners import Listener
from adtune.tuning.resources import Compute
from adtune.tuning.runtime import local_cpus, sharing_ray
from adtune.tuning.space_files import load_space
from adtune.tuning.space_fit import checked_points
from adtune.tuning.stores import fetch_backbones
from adtune.workspace.cohort_store import StoredCohort, load_cohort
from adtune.workspace.ledger import Ledger, open_ledger, search_names
from adtune.workspace.openings import count_openings
from adtune.workspace.root import PathLike, Workspace, open_workspace

_SSIM_SCANS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reproduction:
    adni: bool
    synthetic: bool
    rows: list[ReproducedRow]
    ssim: dict[str, float]
    filters: list[FilterComparison]
    tables: list[PaperTable]
    files: list[Path]


@dataclass(frozen=True)
class _Job:
    """A row as a search of one trial."""

    row: PublishedRow
    overrides: dict[str, object]
    settings: Settings
    name: str


def reproduce(
    paper: str | None = None,
    *,
    task: str | None = None,
    set: Mapping[str, object] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    listeners: Sequence[Listener] = (),
    workspace: PathLike | None = None,
) -> Reproduction:
    """Run the rows that are not yet done, open the test set once a task, and save the tables to ``out``."""
    rows = published_rows(paper, task)
    home = open_workspace(workspace)
    cohort = load_cohort(home)
    changes = dict(set or {})
    jobs = [_job(row, changes, cohort, seed) for row in rows]
    folder = (
        Path(out).expanduser() if out else home.root / "tables" / _digest(cohort.fingerprint, seed, changes)
    )
    if folder.is_file():
        raise InputError(f"--out must name a folder, but {folder} is a file.")
    _announce(home, cohort, jobs, local_cpus(Compute(cpus=cpus)))

    winners = {}
    with sharing_ray():
        for job in jobs:
            found = search(
                job.row.task, space=job.row.space, set=job.overrides, name=job.name, seed=seed,
                cpus=cpus, gpus=gpus, address=address, tracking_uri=tracking_uri,
                report=False, listeners=listeners, workspace=home.root,
            )  # fmt: skip
            if found.best is None:
                raise RunError(f"The row '{job.name}' has no result. See 'adtune status {job.name}'.")
            winners[job.name] = found.best

    ledgers = {job.name: open_ledger(home, job.name) for job in jobs}
    _test_once_a_task(home, cohort, list(ledgers.values()))
    openings = count_openings(home, cohort)
    results = [_result(job, winners[job.name], load_final_test(ledgers[job.name]), openings) for job in jobs]
    filter_jobs = [job for job in jobs if job.row.paper == "filters"]
    ssim, comparisons = _ssim(cohort, filter_jobs), _comparisons(filter_jobs, ledgers)

    caveats = _caveats(cohort, changes)
    tables = [
        result_table(list(group), caveats) for _, group in groupby(results, lambda row: (row.paper, row.task))
    ]
    tables += [ssim_table(ssim, caveats)] if ssim else []
    tables += [difference_table(comparison, caveats) for comparison in comparisons]
    files = list(save_tables(tables, folder))
    return Reproduction(cohort.adni, cohort.synthetic, results, ssim, comparisons, tables, files)


def _job(row: PublishedRow, changes: dict[str, object], cohort: StoredCohort, seed: int) -> _Job:
    if fixed := sorted(row.choices.keys() & changes.keys()):
        raise InputError(f"Each row of '{row.paper}' has its own '{fixed[0]}', so --set cannot change it.")
    overrides = changes | row.choices
    space = load_space(row.space, row.task, overrides)
    if space.grid(1) is None:
        raise InputError("A row is one trial, so --set takes single values here. For choices, use 'search'.")
    [params] = checked_points(space, cohort.shape, len(classes_of(row.task)))
    # The name follows from what decides the result, so a row is trained again only when that changes.
    name = f"{row.paper}-{row.task}-{row.variant}-{_digest(cohort.fingerprint, seed, params)}"
    return _Job(
        row, {key: overrides[key] for key in overrides if key in params}, Settings.from_params(params), name
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:6]


def _announce(home: Workspace, cohort: StoredCohort, jobs: Sequence[_Job], cpus: int) -> None:
    """Also fails now, and not hours later, if a backbone's weights cannot be had."""
    done = {name for name in search_names(home) if open_ledger(home, name).winner()}
    waiting = [job for job in jobs if job.name not in done]
    if not waiting:
        return
    fetch_backbones(job.settings.architecture for job in waiting)
    costs = [
        forecast(
            [job.settings], cohort.shape, len(classes_of(job.row.task)),
            len(cohort.task(job.row.task, "cv").scans), trials=1, prune=False, engine="auto",
        )
        for job in waiting
    ]  # fmt: skip
    total = Forecast(
        core_seconds=sum(cost.core_seconds for cost in costs),
        trial_bytes=max(cost.trial_bytes for cost in costs),
        shared_bytes=max(cost.shared_bytes for cost in costs),
    )
    log.info(
        f"{len(waiting)} of {len(jobs)} rows are to be trained. Without a GPU, that is {total.on(cpus, 1)}."
    )


def _test_once_a_task(home: Workspace, cohort: StoredCohort, ledgers: Sequence[Ledger]) -> None:
    for task in dict.fromkeys(ledger.search.task for ledger in ledgers):
        untested = [each for each in ledgers if each.search.task == task and load_final_test(each) is None]
        if untested and cohort.task(task, "test").subjects:
            run_final_tests(home, untested, command="reproduce")
            for ledger in untested:
                publish(home, ledger)


def _result(job: _Job, best: Best, test: FinalTest | None, openings: int) -> ReproducedRow:
    architecture, note = job.settings.architecture, None
    if architecture.model == "transfer" and architecture.weights != "hub":
        note = f"stand-in weights from {Path(architecture.weights).name}, not verified to be ImageNet's."
    return ReproducedRow(
        paper=job.row.paper,
        table=job.row.table,
        task=job.row.task,
        variant=job.row.variant,
        search=job.name,
        metrics=best.metrics,
        slice_metrics=best.slice_metrics,
        test=test.metrics if test else None,
        test_slice_metrics=test.slice_metrics if test else None,
        test_subjects=test.subjects if test else 0,
        openings=openings,
        published={measure: float(figure) for measure, figure in job.row.printed.items()},
        note=note,
    )


def _ssim(cohort: StoredCohort, jobs: Sequence[_Job]) -> dict[str, float]:
    if not jobs:
        return {}
    scans = [scan for scan in cohort.scans if scan.split == "cv"][:_SSIM_SCANS]
    return mean_ssim(map(cohort.read, scans), {job.row.variant: job.settings.filter for job in jobs})


def _comparisons(jobs: Sequence[_Job], ledgers: Mapping[str, Ledger]) -> list[FilterComparison]:
    comparisons = []
    for task, group in groupby(jobs, lambda job: job.row.task):
        searches = {job.row.variant: ledgers[job.name] for job in group}
        labels = np.array(next(iter(searches.values())).search.labels)
        predictions = {variant: ledger.predictions(1)[-1] for variant, ledger in searches.items()}
        comparisons.append(compare_filters(task, labels, predictions))
    return comparisons


def _caveats(cohort: StoredCohort, changes: Mapping[str, object]) -> list[str]:
    caveats = []
    if not cohort.adni or cohort.synthetic:
        kind = "synthetic, not ADNI" if cohort.synthetic else "not ADNI"
        caveats.append(f"This cohort is {kind}: our figures do not test the published ones.")
    if shown := [f"{key}={value}" for key, value in changes.items() if key != "weights"]:
        caveats.append(f"Changed from the papers: {', '.join(shown)}.")
    return caveats
