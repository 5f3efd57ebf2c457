"""``adtune demo``: the whole job on a synthetic cohort."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from adtune.api.evaluate import evaluate
from adtune.api.import_cohort import import_cohort
from adtune.api.phantom import phantom
from adtune.api.report import report
from adtune.api.search import search
from adtune.api.status import SearchStatus
from adtune.cohorts.phantom.generator import Phantom
from adtune.cohorts.phantom.writer import REGIONS
from adtune.cohorts.spatial.grids import STANDARD_VOXEL_MM, standard_grid
from adtune.errors import InputError
from adtune.evaluation.final_test import Evaluation
from adtune.tuning.search.listeners import Listener
from adtune.workspace.cohorts.index import all_fingerprints
from adtune.workspace.cohorts.store import StoredCohort, load_cohort
from adtune.workspace.files import DamagedFile
from adtune.workspace.root import PathLike, Workspace, find_workspace
from adtune.workspace.searches.ledger import open_ledger, search_names

_TASK = "ad_nc"
_PER_CLASS = 60
_SCANS = "demo-scans"
_KEPT_FROM_MM = 3  # An import puts finer scans on the standard grid.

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
    force: bool = False,
    listeners: Sequence[Listener] = (),
    workspace: PathLike | None = None,
) -> Demo:
    """Run a whole study on a synthetic cohort: ``phantom``, ``import_cohort``, ``search`` and ``evaluate``.

    Args:
        voxel_size: In mm. Larger voxels are quicker.
        force: Restore the demo's own table and scans if they were edited.
        listeners: Objects that are told of the search's progress, as for ``search``.
        workspace: A folder for the demo alone. Default: ./adtune-demo, whatever $ADTUNE_WORKSPACE says.

    Returns:
        The results of the ``search`` and of the ``test``, and the path of the ``report``.

    Example:
        >>> adtune.demo(voxel_size=4).test.verdict
    """
    home = find_workspace(workspace or "adtune-demo")
    _check_workspace(home, Phantom(voxel_size=voxel_size))
    home.create()
    (home.root / _SCANS).mkdir(exist_ok=True)
    log.info("Step 1 of 4: writing a synthetic cohort")
    written = phantom(home.root / _SCANS, per_class=_PER_CLASS, voxel_size=voxel_size, force=force)
    log.info("Step 2 of 4: importing it")
    import_cohort(written.table, workspace=home.root)
    log.info("Step 3 of 4: searching")
    found = search(_TASK, space="quick", report=False, listeners=listeners, workspace=home.root)
    log.info("Step 4 of 4: scoring the winner on the sealed test set")
    test = evaluate(found.name, workspace=home.root)
    page = report(found.name, workspace=home.root).path
    return Demo(home.root, written.best_accuracy[_TASK], found, test, page)


def _check_workspace(home: Workspace, model: Phantom) -> None:
    """An import would displace any other cohort, and the test would be recorded beside its results."""
    remedy = "Give the demo a new folder with --workspace."
    fingerprints = {open_ledger(home, name).search.cohort for name in search_names(home)}
    fingerprints.update(all_fingerprints(home) if home.exists() else ())
    refusal = InputError(f"{home.root} holds a cohort of yours, or once did. {remedy}")
    if not fingerprints:
        # Stored scans without a cohort are those of an interrupted import.
        if (home.root / "scans").exists() and not (home.root / _SCANS / REGIONS).exists():
            raise refusal
        return
    try:
        cohort = load_cohort(home, fingerprints.pop())
    except DamagedFile as error:
        raise refusal from error
    if fingerprints or not _is_own(cohort, model):
        raise refusal
    imported = model.grid if model.voxel_size >= _KEPT_FROM_MM else standard_grid()
    if cohort.shape != imported.shape:
        raise InputError(f"{home.root} holds the demo with another --voxel-size. {remedy}")


def _is_own(cohort: StoredCohort, model: Phantom) -> bool:
    facts = attrgetter("subject", "diagnosis", "age", "sex", "site")
    scans = (*cohort.scans, *cohort.rejected)
    return (
        cohort.synthetic
        and set(map(facts, scans)) == set(map(facts, model.subjects(_PER_CLASS)))
        and all(Path(scan.source).parts[-3:-2] == (_SCANS,) for scan in scans)
    )
