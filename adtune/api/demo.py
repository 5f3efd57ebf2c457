"""``adtune demo``: the whole job on a synthetic cohort."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adtune.api.evaluate import evaluate
from adtune.api.import_cohort import import_cohort
from adtune.api.phantom import phantom
from adtune.api.report import report
from adtune.api.search import search
from adtune.api.status import SearchStatus
from adtune.cohorts.grids import STANDARD_VOXEL_MM
from adtune.errors import InputError
from adtune.evaluation.final_test import Evaluation
from adtune.tuning.listeners import Listener
from adtune.workspace.root import PathLike, find_workspace

_TASK = "ad_nc"
_PER_CLASS = 60
_SCANS = "demo-scans"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demo:
    workspace: Path
    best_accuracy: float  # That any model could reach on this phantom, on average
    search: SearchStatus
    test: Evaluation
    report: Path
    synthetic: bool = True


def demo(
    *,
    voxel_size: float = STANDARD_VOXEL_MM,
    listeners: Sequence[Listener] = (),
    workspace: PathLike | None = None,
) -> Demo:
    """Works in ``./adtune-demo`` unless told otherwise, whatever ``ADTUNE_WORKSPACE`` says."""
    home = find_workspace(workspace or "adtune-demo")
    if home.exists() and not (home.root / _SCANS).is_dir():
        raise InputError(f"{home.root} holds a cohort of yours. Give the demo a new folder with --workspace.")
    home.create()
    log.info("Step 1 of 4: writing a synthetic cohort")
    written = phantom(home.root / _SCANS, per_class=_PER_CLASS, voxel_size=voxel_size)
    log.info("Step 2 of 4: importing it")
    import_cohort(written.table, workspace=home.root)
    log.info("Step 3 of 4: searching")
    found = search(_TASK, space="quick", report=False, listeners=listeners, workspace=home.root)
    log.info("Step 4 of 4: scoring the winner on the sealed test set")
    test = evaluate(found.name, workspace=home.root)
    page = report(found.name, workspace=home.root).path
    return Demo(home.root, written.best_accuracy[_TASK], found, test, page)
