"""Where in a scan a model looks: the signed gradient of a class's logit, through Captum.

A positive value means that more uptake there speaks for the class, and a negative one that less does.
The gradient is not multiplied by the scan, as integrated gradients would: such maps show where the scans
differ even for a network with random weights.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from adtune.cohorts.records import CV
from adtune.cohorts.spatial.grids import Grid, blur
from adtune.inference.model import Model, load_model
from adtune.training.families import FAMILIES
from adtune.training.footprint import estimate
from adtune.workspace.arrays import read_arrays, write_arrays
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.files import DamagedFile, reading
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger

# Max pooling makes a gradient speckled, on a scale finer than a PET scanner resolves.
SMOOTHING_MM = 8.0
FEWEST_PER_CLASS, MOST_PER_CLASS = 2, 12
_FLOPS_PER_CLASS = 1e11
_BACKGROUND_SCANS = 40  # So many that the picture behind the maps is nobody's scan.


@dataclass(frozen=True, eq=False)
class RelevanceMaps:
    classes: tuple[str, ...]
    maps: np.ndarray  # (classes, X, Y, Z)
    background: np.ndarray  # (X, Y, Z)
    subjects: int  # whose scans the maps come from
    grid: Grid
    synthetic: bool


def relevance(model: Model, volume: np.ndarray, label: int) -> np.ndarray:
    """The map (X, Y, Z) of a prepared scan for one class, averaged over the folds' networks."""
    return _smoothed(_gradient(model, volume, label, range(model.fold_count)), model.preparation.grid)


def mean_relevance(workspace: Workspace, ledger: Ledger, model: Model | None = None) -> RelevanceMaps:
    """Each class's mean map over some cross-validation subjects, each from the fold that held it out.

    ``model`` is one of the search's, and by default its winner.
    """
    model = model or load_model(workspace, ledger)
    file = ledger.folder / f"relevance-{model.card.trial}.npz"
    try:
        with reading(file):
            arrays = read_arrays(file)
    except DamagedFile:
        arrays = _mean_maps(workspace, ledger, model)
        for earlier in ledger.folder.glob("relevance-*.npz"):
            earlier.unlink(missing_ok=True)
        write_arrays(file, arrays)
    maps, background, subjects = arrays["maps"], arrays["background"], int(arrays["subjects"])
    return RelevanceMaps(
        model.classes, maps, background, subjects, model.preparation.grid, model.card.synthetic
    )


def _mean_maps(workspace: Workspace, ledger: Ledger, model: Model) -> dict[str, np.ndarray]:
    cohort = load_cohort(workspace, ledger.search.cohort)
    people = cohort.task(ledger.search.task, CV)
    first_scans = [people.scans[index] for index in np.unique(people.scan_subjects, return_index=True)[1]]
    order = np.random.default_rng(0).permutation(len(first_scans))
    maps, subjects = [], 0
    for label in range(len(model.classes)):
        chosen = order[people.labels[order] == label][: _affordable(model)]
        gradients = [
            _gradient(model, cohort.read(first_scans[subject]), label, [ledger.search.folds[subject]])
            for subject in chosen
        ]
        maps.append(_smoothed(np.mean(gradients, axis=0), model.preparation.grid))
        subjects += len(chosen)
    background = np.mean([cohort.read(first_scans[subject]) for subject in order[:_BACKGROUND_SCANS]], axis=0)
    return {"maps": np.array(maps), "background": background, "subjects": np.array(subjects)}


def _affordable(model: Model) -> int:
    """How many subjects of a class take about a second."""
    architecture = model.settings.architecture
    if FAMILIES[architecture.model].source(architecture):  # The estimate leaves out a fetched, frozen part.
        return FEWEST_PER_CLASS
    cost = estimate(model.settings, model.preparation.grid.shape, len(model.classes), 1, model.fold_count)
    return int(np.clip(_FLOPS_PER_CLASS / cost.epoch_flops, FEWEST_PER_CLASS, MOST_PER_CLASS))


def _gradient(model: Model, volume: np.ndarray, label: int, folds: Iterable[int]) -> np.ndarray:
    import torch
    from captum.attr import Saliency

    def contrast(scans: torch.Tensor, fold: int) -> torch.Tensor:
        logits = model.ensemble.logits(scans, fold)
        return logits - logits.mean(dim=1, keepdim=True)  # What raises every logit alike decides nothing.

    scan = torch.tensor(model.filtered(volume)[None], requires_grad=True)
    saliency = Saliency(contrast)
    gradients = [
        saliency.attribute(scan, label, abs=False, additional_forward_args=(fold,)) for fold in folds
    ]
    return torch.cat(gradients).mean(dim=0).numpy()


def _smoothed(gradient: np.ndarray, grid: Grid) -> np.ndarray:
    return blur(gradient, grid, max(SMOOTHING_MM, 1.5 * grid.voxel_mm.min()))
