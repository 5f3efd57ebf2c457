"""``adtune reproduce``: the papers' tables, rerun on the workspace's cohort."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from adtune.api.search import search
from adtune.errors import RunError
from adtune.evaluation.final_test import load_final_test, run_final_tests
from adtune.outputs import check_folder
from adtune.papers.published import published_rows
from adtune.papers.reproduction import Reproduction, check_new_tables, write_reproduction
from adtune.papers.rows import RowSearch, check_subjects, forecast_rows, plan_row, short_digest
from adtune.tracking.links import LinkPrinter
from adtune.tracking.mlflow.mirror import Mirror, publish
from adtune.tuning.options import RunOptions
from adtune.tuning.ray.object_store import fetch_pretrained
from adtune.tuning.ray.shared_runtime import sharing_ray
from adtune.tuning.search.listeners import Listener
from adtune.workspace.cohorts.store import StoredCohort, load_cohort
from adtune.workspace.root import PathLike, Workspace, open_workspace
from adtune.workspace.searches.ledger import Ledger, claiming, open_ledger, search_folder, search_names
from adtune.workspace.searches.records import TrialRecord

log = logging.getLogger(__name__)


def reproduce(
    paper: str | None = None,
    *,
    task: str | None = None,
    set: Mapping[str, object] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    force: bool = False,
    cpus: int | None = None,
    gpus: int | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    listeners: Sequence[Listener] = (),
    workspace: PathLike | None = None,
) -> Reproduction:
    """Rerun the papers' result rows on the workspace's cohort, and write their tables.

    Rows that are done are kept. All are scored on the test set together, which counts as one opening.

    Args:
        paper: "filters" or "2d-3d". By default, both.
        task: Only this task's rows. By default, all four tasks.
        set: Settings to change in every row, such as ``{"epochs": 2}`` for a trial run.
        seed: Decides the folds and the training.
        out: The folder for the tables. By default, one in the workspace.
        force: Replace files in ``out`` that have other content.
        cpus: The most cores to use. By default, all.
        gpus: The most GPUs to use. By default, all.
        address: A Ray cluster's "HOST:PORT", or "auto". By default, a private Ray is started.
        tracking_uri: An MLflow server, or "none". By default, the workspace's own store.
        listeners: adtune's own progress displays.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        The tables, with the published figures beside this cohort's.

    Example:
        >>> adtune.reproduce("filters", task="ad_nc", out="tables")
    """
    rows = published_rows(paper, task)
    home = open_workspace(workspace)
    cohort = load_cohort(home)
    changes = dict(set or {})
    searches = [plan_row(row, changes, cohort, seed) for row in rows]
    default_folder = home.root / "tables" / short_digest(cohort.fingerprint, seed, changes)
    folder = Path(out).expanduser() if out else default_folder
    force = force or not out  # The default folder is adtune's own.
    # Whatever can be refused is refused now, and not hours later.
    check_folder(folder, "--out")
    check_subjects(searches, cohort)
    listeners = [LinkPrinter(Mirror(home, tracking_uri)), *listeners]
    waiting = [each for each in searches if not _trial(home, each) or _has_failed(home, each)]
    if waiting:
        check_new_tables(cohort, searches, folder, force=force)
        fetch_pretrained(each.settings.architecture for each in waiting)
        cost = forecast_rows(waiting, cohort).on(RunOptions(cpus=cpus).local_cpus, 1)
        log.info(f"{len(waiting)} of {len(searches)} rows are to be trained. Without a GPU, that is {cost}.")

    with sharing_ray():
        for each in searches:
            if each in waiting:
                row = f"{each.row.paper}, {each.row.task}, {each.row.variant}"
                log.info(f"Row {waiting.index(each) + 1} of {len(waiting)}: {row}")
            if _has_failed(home, each):  # Its name is fixed, so it can only be tried again in place.
                with claiming(failed := search_folder(home, each.name)):
                    shutil.rmtree(failed)
            try:
                search(
                    each.row.task, space=each.row.space, set=each.changes | each.row.choices, name=each.name,
                    seed=seed, cpus=cpus, gpus=gpus, address=address, tracking_uri=tracking_uri,
                    report=False, announce=False, listeners=listeners, workspace=home.root,
                )  # fmt: skip
            except RunError:
                if not _has_failed(home, each):
                    raise
    _check_finished(home, searches)
    if untested := _untested(home, cohort, searches):
        check_new_tables(cohort, searches, folder, force=force)  # The folder may have changed meanwhile.
        _test_together(home, untested)
    if not out:
        default_folder.parent.mkdir(mode=0o700, exist_ok=True)
    return write_reproduction(home, cohort, searches, folder, force=force)


def _trial(home: Workspace, row: RowSearch) -> TrialRecord | None:
    """The row's one trial, once it has ended."""
    trials = open_ledger(home, row.name).trials() if row.name in search_names(home) else []
    return trials[0] if trials else None


def _has_failed(home: Workspace, row: RowSearch) -> bool:
    trial = _trial(home, row)
    return trial is not None and trial.state == "failed"


def _check_finished(home: Workspace, searches: Sequence[RowSearch]) -> None:
    lines = []
    for each in searches:
        trial = _trial(home, each)
        if trial is None or trial.state != "complete":
            lines.append(f"  {each.name}: {trial.reason if trial else 'it did not end.'}")
    if lines:
        advice = (
            "The other rows are kept, and the test set was not opened. The same command tries these again; "
            "name a paper or a --task to go without them."
        )
        raise RunError("\n".join([f"{len(lines)} of {len(searches)} rows have no result:", *lines, advice]))


def _untested(home: Workspace, cohort: StoredCohort, searches: Sequence[RowSearch]) -> list[Ledger]:
    ledgers = [open_ledger(home, each.name) for each in searches if cohort.task(each.task, "test").subjects]
    return [ledger for ledger in ledgers if load_final_test(ledger) is None]


def _test_together(home: Workspace, ledgers: Sequence[Ledger]) -> None:
    """Nothing is chosen between one row's test and the next, so they are one look at the test set."""
    log.info("Scoring the rows on the sealed test set.")
    run_final_tests(home, ledgers, command="reproduce")
    publish(home, *ledgers)
