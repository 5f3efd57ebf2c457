"""``adtune search``: find the best settings for a task by five-fold cross-validation."""

import errno
import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic

from adtune.api.precompute import precomputing
from adtune.api.report import write_report
from adtune.api.status import SearchStatus, status_of
from adtune.cohorts.records import CV
from adtune.errors import InputError, RunError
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
from adtune.tuning.ray.runtime import local_cpus, sharing_ray
from adtune.tuning.resources import Compute
from adtune.tuning.run import Plan, inputs_of, run_search
from adtune.tuning.search.continuing import continuing, kept_definition, new_record
from adtune.tuning.search.controller import Controller
from adtune.tuning.search.listeners import Listener
from adtune.tuning.space.files import is_shipped, load_space
from adtune.tuning.space.syntax import TRIALS
from adtune.tuning.space.validation import checked_points, idle_keys, with_possible_depths
from adtune.workspace.cohorts.earlier_imports import check_people
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import PathLike, open_workspace
from adtune.workspace.searches.ledger import Ledger, search_folder

__all__ = ["search", "sharing_ray"]

_SEED = Key(name="seed", default=0, kind="integer", meaning="", high=2**31 - 1)
_ENGINE = Key(name="engine", default="auto", kind="option", meaning="", options=("auto", "fused", "torch"))
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_TIME_PART = r"(\d+(?:\.\d+)?) ?(s|sec|m|min|h|d) ?"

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
    report: bool = True,
    announce: bool = True,
    listeners: Sequence[Listener] = (),
    workspace: PathLike | None = None,
) -> SearchStatus:
    """Run a search, or continue the one of this name, and give what it found.

    The options are those of the command. ``set`` maps keys to the forms of a search space. ``time`` and
    ``wait`` are seconds, or text such as ``90m``. Calls inside ``with sharing_ray():`` start Ray once.
    ``report=False`` leaves out the HTML report, and ``announce=False`` the estimate and the links.
    """
    deadline = math.inf if time is None else monotonic() + _seconds(time, "--time")
    compute = Compute(
        address=address,
        cpus=cpus,
        gpus=gpus,
        cpus_per_trial=cpus_per_trial,
        gpus_per_trial=gpus_per_trial,
        wait=_seconds(wait, "--wait"),
    )
    trials = None if trials is None else int(TRIALS.check(trials))
    chosen_task = builtin_task(task)
    classes = len(chosen_task.classes)
    name = task if name is None else name
    home = open_workspace(workspace)
    folder = search_folder(home, name)
    kept = kept_definition(folder, space)
    chosen = load_space(space, task, set, kept=kept)
    cohort = load_cohort(home)
    if is_shipped(space) and "depth" not in (set or {}):
        chosen = with_possible_depths(chosen, cohort.shape, classes)
    points = checked_points(chosen, cohort.shape, classes)
    for key in idle_keys(chosen, points):
        log.info(f"'{key}' has no effect on any trial of this space.")
    plan = Plan(
        cohort=cohort,
        space=chosen,
        points=[Settings.from_params(point) for point in points],
        engine=str(_ENGINE.check(engine)),
        compute=compute,
        deadline=deadline,
    )
    wanted = new_record(
        name,
        cohort,
        chosen_task,
        chosen,
        metric=check_metric(metric),
        seed=int(_SEED.check(seed)),
        prune=prune,
    )
    if nested:
        inner_records(wanted, plan)  # Refuses a cohort that is too small, before any training.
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
            _announce(ledger, plan, nested=nested)
        links = [LinkPrinter(mirror)] if announce else []
        with precomputing(home, ledger, report=report) as precomputer, sharing_ray(), Exporter() as exporter:
            run_search(ledger, plan, [mirror, exporter, precomputer, *links, *listeners])
            if nested:
                run_nested(ledger, plan, listeners)
        summary = summarise(home, ledger)
        if report:
            write_report(home, ledger)
    return status_of(home, ledger, summary, running=False)


def _seconds(given: str | float, flag: str) -> float:
    if isinstance(given, str):
        text = given.strip().lower()
        parts = re.findall(_TIME_PART, text) if re.fullmatch(f"({_TIME_PART})+", text) else []
        seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in parts)
    else:
        seconds = given
    if not seconds > 0:
        raise InputError(
            f"{flag} must be a time above 0 with its unit, such as 45s, 90m or 1h30m, not '{given}'."
        )
    return seconds


def _announce(ledger: Ledger, plan: Plan, *, nested: bool) -> None:
    record, done = ledger.search, len(ledger.trials())
    remaining = Controller(ledger, plan.space).remaining
    if remaining == 0 and not nested:
        log.info(f"'{record.name}' has all its {done} trials.")
        return
    problem, scans = inputs_of(record, plan)
    subjects = f"{len(record.subjects)} {'synthetic ' * record.synthetic}subjects"
    opening = f"Continuing '{record.name}' after {done} trials" if done else f"Searching '{record.name}'"
    if remaining is None:
        log.info(f"{opening}, on {subjects}, until the time is up.")
        return
    # An inner search has all subjects but one fold, so five of them cost four searches.
    trials = remaining + nested * (record.fold_count - 1) * (done + remaining)
    cost = forecast(
        plan.points,
        scans.shape,
        problem.classes,
        scans.count,
        trials=trials,
        prune=record.prune,
        engine=plan.engine,
    )
    cpus = local_cpus(plan.compute)
    log.info(
        f"{opening}: {remaining} trial{'s' * (remaining != 1)}{' and five inner searches' * nested} "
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
