"""Gathering the finished rows of the papers into their tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from adtune.evaluation.filter_comparison import FilterComparison, compare_filters, mean_ssim
from adtune.evaluation.final_test import load_final_test
from adtune.evaluation.summary import summarise
from adtune.outputs import check_file, check_unused, writing
from adtune.papers.rows import RowSearch
from adtune.papers.tables import (
    PaperTable,
    ReproducedRow,
    difference_name,
    difference_table,
    result_name,
    result_table,
    ssim_table,
    table_files,
    table_paths,
)
from adtune.workspace.cohorts.store import StoredCohort
from adtune.workspace.openings import count_openings
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import open_ledger

_SSIM_SCANS = 10


@dataclass(frozen=True)
class Reproduction:
    adni: bool
    synthetic: bool
    rows: list[ReproducedRow]
    ssim: dict[str, float]
    filters: list[FilterComparison]
    tables: list[PaperTable]
    files: list[Path]


def check_new_tables(
    cohort: StoredCohort, searches: Sequence[RowSearch], folder: Path, *, force: bool
) -> None:
    """For rows that are yet to be trained or tested: refuse now what could not be written afterwards."""
    filtered = [each for each in searches if each.row.paper == "filters"]
    names = [result_name(each.row.paper, each.row.task) for each in searches]
    names += [difference_name(each.row.task) for each in filtered]
    scored = [path for name in dict.fromkeys(names) for path in table_paths(name, folder)]
    for path in scored:
        check_file(path, "--out", force=force)
    if not force:
        check_unused(scored)
    if filtered and folder.is_dir():  # This table needs no training, and is the same for every task.
        table = ssim_table(_ssim(cohort, filtered), _caveats(cohort, filtered))
        for path, text in table_files(table, folder).items():
            check_file(path, "--out", force=force)
            if not force and path.is_file() and path.read_bytes() != text.encode():
                check_unused([path])


def write_reproduction(
    workspace: Workspace, cohort: StoredCohort, searches: Sequence[RowSearch], folder: Path, *, force: bool
) -> Reproduction:
    """Every search must have its winner. This opens nothing: test scores are the kept ones."""
    openings = count_openings(workspace, cohort)
    rows, tables = [], []
    for group in _by_table(searches):
        results = [_result(workspace, each, openings) for each in group]
        rows += results
        tables.append(result_table(results, _caveats(cohort, group)))

    filtered = [each for each in searches if each.row.paper == "filters"]
    ssim = _ssim(cohort, filtered) if filtered else {}
    comparisons = [_comparison(workspace, group) for group in _by_table(filtered)]
    caveats = _caveats(cohort, filtered)
    tables += [ssim_table(ssim, caveats)] if ssim else []
    tables += [difference_table(comparison, caveats) for comparison in comparisons]
    files = {path: text for table in tables for path, text in table_files(table, folder).items()}
    with writing(force=force) as outputs:
        for path, text in files.items():
            outputs.write_text(path, text)
    return Reproduction(cohort.adni, cohort.synthetic, rows, ssim, comparisons, tables, list(files))


def _by_table(searches: Sequence[RowSearch]) -> list[list[RowSearch]]:
    return [list(group) for _, group in groupby(searches, lambda each: (each.row.paper, each.row.task))]


def _result(workspace: Workspace, search: RowSearch, openings: int) -> ReproducedRow:
    ledger = open_ledger(workspace, search.name)
    summary, test = summarise(workspace, ledger), load_final_test(ledger)
    assert summary is not None
    architecture, note = search.settings.architecture, None
    if architecture.weights != "hub":
        note = f"stand-in weights from {Path(architecture.weights).name}, not verified to be ImageNet's."
    return ReproducedRow(
        paper=search.row.paper,
        table=search.row.table,
        task=search.row.task,
        variant=search.row.variant,
        search=search.name,
        subjects=summary.subjects,
        metrics=summary.best.metrics,
        slice_metrics=summary.best.slice_metrics,
        test=test.metrics if test else None,
        test_slice_metrics=test.slice_metrics if test else None,
        test_subjects=test.subjects if test else 0,
        openings=openings,
        published={measure: float(figure) for measure, figure in search.row.printed.items()},
        note=note,
    )


def _ssim(cohort: StoredCohort, searches: Sequence[RowSearch]) -> dict[str, float]:
    scans = [scan for scan in cohort.scans if scan.split == "cv"][:_SSIM_SCANS]
    return mean_ssim(map(cohort.read, scans), {each.row.variant: each.settings.filter for each in searches})


def _comparison(workspace: Workspace, searches: Sequence[RowSearch]) -> FilterComparison:
    """Of one task's filters."""
    ledgers = {each.row.variant: open_ledger(workspace, each.name) for each in searches}
    record = ledgers[searches[0].row.variant].search
    predictions = {variant: ledger.predictions(1)[-1] for variant, ledger in ledgers.items()}
    return compare_filters(record.task.name, np.array(record.labels), predictions)


def _caveats(cohort: StoredCohort, searches: Sequence[RowSearch]) -> list[str]:
    caveats = []
    if not cohort.adni:
        kind = "synthetic, not ADNI" if cohort.synthetic else "not ADNI"
        caveats.append(f"This cohort is {kind}: our figures do not test the published ones.")
    changes = {key: value for each in searches for key, value in each.changes.items()}
    if shown := [f"{key}={value}" for key, value in changes.items() if key != "weights"]:
        caveats.append(f"Changed from the papers: {', '.join(shown)}.")
    return caveats
