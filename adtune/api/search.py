"""``adtune search``: find the best settings for a task by five-fold cross-validation."""

import errno
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

from adtune.api.precompute import precomputing
from adtune.api.report import write_report
from adtune.api.status import SearchStatus, status_of
from adtune.cohorts.records import CV
from adtune.errors import RunError
from adtune.evaluation.summary import summarise
from adtune.keys import Key
from adtune.metrics import check_metric
from adtune.settings import Settings
from adtune.tasks import builtin_task
from adtune.tracking.links import LinkPrinter
from adtune.tracking.mlflow.mirror import Mirror
from adtune.tracking.prometheus.exporter import Exporter
from adtune.tuning.forecast import forecast
from adtune.tuning.nested import inner_records, run_nested
from adtune.tuning.options import RunOptions, seconds_of
from adtune.tuning.ray.shared_runtime import sharing_ray
from adtune.tuning.run import SearchJob, run_search
from adtune.tuning.search.continuing import continuing, new_record, space_to_search
from adtune.tuning.search.controller import Controller
from adtune.tuning.search.listeners import Listener
from adtune.tuning.space.syntax import TRIALS
from adtune.tuning.space.validation import checked_points, idle_keys
from adtune.workspace.cohorts.earlier_imports import check_people
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import PathLike, open_workspace
from adtune.workspace.searches.ledger import Ledger, search_folder

__all__ = ["search", "sharing_ray"]

_SEED = Key(name="seed", default=0, kind="integer", meaning="", high=2**31 - 1)

log = logging.getLogger(__name__)


def search(
    task: str,
    *,
    space: PathLike = "default",
    set: Mapping[str, object] | None = None,
    trials: int | None = None,
    time: str | float | None = None,
    metric: str = "auc",
    name: str | None = None,
    seed: int = 0,
    prune: bool = True,
    nested: bool = False,
    cpus: int | None = None,
    gpus: int | None = None,
    cpus_per_trial: int | None = None,
    gpus_per_trial: float | None = None,
    address: str | None = None,
    wait: str | float = "30s",
    tracking_uri: str | None = None,
    engine: str = "auto",
    sampler: Any = None,
    callbacks: Sequence[Any] | None = None,
    report: bool = True,
    announce: bool = True,
    listeners: Sequence[Listener] = (),
    workspace: PathLike | None = None,
) -> SearchStatus:
    """Search for the best network for a task, or continue the search of this name.

    Calls inside ``with adtune.api.search.sharing_ray():`` start Ray only once.

    Args:
        task: The diagnoses to tell apart: "ad_nc", "ad_mci", "mci_nc" or "ad_mci_nc".
        space: A shipped search space, such as "quick", or a YAML file.
        set: Keys of the space to override, each with a value, a list of values or a range.
        trials: Trials in all, counting those of earlier runs. By default, the space's own number.
        time: Stop this run after so many seconds, or after a time such as "90m".
        metric: Rank trials by "auc", "balanced_accuracy" or "accuracy".
        name: The search's name. By default, the task's.
        seed: Decides the folds, the proposals and the training.
        prune: Whether unpromising trials are stopped early.
        nested: Add nested cross-validation, at about five times the cost.
        cpus: The most cores to use. By default, all.
        gpus: The most GPUs to use. By default, all.
        cpus_per_trial: Cores for each trial. By default, they follow from its size.
        gpus_per_trial: Each trial's share of a GPU. By default 0.25, 0.5 or 1, by its size.
        address: A Ray cluster's "HOST:PORT", or "auto". By default, a private Ray is started.
        wait: How long a cluster may lack a node that can hold a trial.
        tracking_uri: An MLflow server, or "none". By default, the workspace's own store.
        engine: "fused" for adtune's kernels, "torch" for plain PyTorch, or "auto".
        sampler: An Optuna sampler, in place of the default TPE.
        callbacks: Ray Tune callbacks. Their files go to the search's folder, under ``tune``.
        report: Whether to write the HTML report.
        announce: Whether to log the estimated time and the dashboards' links.
        listeners: adtune's own progress displays.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        The trials and scores, as ``status`` gives them.

    Example:
        >>> found = adtune.search("mci_nc", trials=20, set={"dropout": [0, 0.3]})
        >>> found.corrected.auc, found.best.params
    """
    deadline = math.inf if time is None else monotonic() + seconds_of(time, "--time")
    options = RunOptions(
        address=address,
        cpus=cpus,
        gpus=gpus,
        cpus_per_trial=cpus_per_trial,
        gpus_per_trial=gpus_per_trial,
        engine=engine,
        wait=seconds_of(wait, "--wait"),
    )
    trials = None if trials is None else int(TRIALS.check(trials))
    chosen_task, name = builtin_task(task), task if name is None else name
    home = open_workspace(workspace)
    folder, cohort = search_folder(home, name), load_cohort(home)
    chosen = space_to_search(folder, space, chosen_task, set or {}, cohort.shape)
    points = checked_points(chosen, cohort.shape, len(chosen_task.classes))
    for key in idle_keys(chosen, points):
        log.info(f"'{key}' has no effect on any trial of this space.")
    job = SearchJob(
        cohort=cohort,
        space=chosen,
        points=[Settings.from_params(point) for point in points],
        options=options,
        deadline=deadline,
        sampler=sampler,
        callbacks=callbacks or (),
    )
    metric, seed = check_metric(metric), int(_SEED.check(seed))
    wanted = new_record(
        name, cohort, chosen_task, chosen, metric=metric, seed=seed, prune=prune, sampler=sampler
    )
    if nested:
        inner_records(wanted, job)  # Refuses a cohort that is too small, before any training.
    check_people(cohort, cohort.task(chosen_task, CV).scans)
    mirror = Mirror(home, tracking_uri)
    home.upgrade()

    # Inner searches are comparable only if each has the same number of trials.
    timed = time is not None and not nested
    with (
        _explaining_stops(),
        continuing(folder, wanted, trials=trials, timed=timed) as ledger,
        mirror,
    ):
        if announce:
            _announce(ledger, job, nested=nested)
        links = [LinkPrinter(mirror)] if announce else []
        with precomputing(home, ledger, report=report) as precomputer, sharing_ray(), Exporter() as exporter:
            run_search(ledger, job, [mirror, exporter, precomputer, *links, *listeners])
            if nested:
                run_nested(ledger, job, listeners)
        summary = summarise(home, ledger)
        if report:
            write_report(home, ledger)
    return status_of(home, ledger, summary, running=False)


def _announce(ledger: Ledger, job: SearchJob, *, nested: bool) -> None:
    record, done = ledger.search, len(ledger.trials())
    remaining = Controller(ledger, job.space).remaining
    if remaining == 0 and not nested:
        log.info(f"'{record.name}' has all its {done} trials.")
        return
    subjects = f"{len(record.subjects)} {'synthetic ' * record.synthetic}subjects"
    opening = f"Continuing '{record.name}' after {done} trials" if done else f"Searching '{record.name}'"
    if math.isinf(remaining):
        log.info(f"{opening}, on {subjects}, until the time is up.")
        return
    # An inner search has all subjects but one fold, so together they cost one search fewer than the folds.
    trials = int(remaining + nested * (record.fold_count - 1) * (done + remaining))
    cost = forecast(
        job.points,
        job.cohort,
        record.task,
        record.fold_count,
        trials=trials,
        prune=record.prune,
        engine=job.options.engine,
    )
    cpus, inner = job.options.local_cpus, f" and {record.fold_count} inner searches" * nested
    log.info(
        f"{opening}: {remaining} trial{'s' * (remaining != 1)}{inner} "
        f"on {subjects}. "
        f"Without a GPU or a cluster, that is {cost.on(cpus, min(cpus, trials))}."
    )


@contextmanager
def _explaining_stops() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        log.info("Stopped. The same command continues the search.")
        raise
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RunError(
            f"The disk is full ({error}). The trials that have ended are safe: "
            "make room, and the same command continues the search."
        ) from error
