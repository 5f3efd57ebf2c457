"""Choosing, from a sample of the images, how a cohort is aligned and scaled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from adtune.cohorts.io.frames import Window
from adtune.cohorts.io.scans import read_scan
from adtune.cohorts.preparation.steps import (
    BRAIN,
    CEREBELLUM,
    MASK,
    NONE,
    REGISTER,
    RESAMPLE,
    Preparation,
    Template,
    UnusableScan,
    built_in_template,
    covers_brain,
)
from adtune.cohorts.spatial import anatomy
from adtune.cohorts.spatial.grids import STANDARD_VOXEL_MM, Grid, check_voxel_size, resample, standard_grid
from adtune.cohorts.spatial.similarity import Reference, thumbnail
from adtune.errors import InputError, suggestion

AUTO = "auto"

_SAMPLE = 15
_TRIAL_REGISTRATIONS = 3
# Stricter than a single scan's limit, so that a cohort is either left alone or registered as a whole.
_COHORT_OFFSET_MM = 4.0
# Scans that agree this closely were aligned by their maker, as native brains of different sizes cannot be.
_ALIGNED_OFFSET_MM = 1.5
_ALIGNED_CORRELATION = 0.9
# Registering those only disturbs them, unless they are as like the template as real FDG is.
_CLOSE_CORRELATION = 0.92
# Finer voxels than these scans have would only make training slower.
_COARSE_MM = 3.0


@dataclass(frozen=True)
class PreparationOptions:
    """``reference`` is ``brain``, ``cerebellum`` or the path of a mask."""

    align: str = AUTO
    template: Path | None = None
    reference: str = BRAIN
    voxel_size: float | None = None
    window: Window | None = None
    assume_orientation: bool = False

    def __post_init__(self) -> None:
        if self.align not in (AUTO, REGISTER, NONE):
            raise InputError(
                f"Unknown --align '{self.align}'. {suggestion(self.align, [AUTO, REGISTER, NONE])}"
            )
        if self.reference not in (BRAIN, CEREBELLUM) and not Path(self.reference).is_file():
            raise InputError(
                f"--reference must be {BRAIN}, {CEREBELLUM} or a mask's file, not '{self.reference}'."
            )
        if self.align == NONE and self.template:
            raise InputError("--template has no use with --align none. Drop one of them.")
        if self.voxel_size is not None:
            check_voxel_size(self.voxel_size)


def choose_preparation(scans: Sequence[tuple[Path, Grid]], options: PreparationOptions) -> Preparation:
    """``scans`` are readable and not blank, each with its upright grid."""
    picks = np.unique(np.linspace(0, len(scans) - 1, _SAMPLE).round().astype(int))
    sample, sample_grids = zip(*(scans[pick] for pick in picks), strict=True)
    if options.align == REGISTER:
        return _on_template(sample_grids, options)
    whole_brains = np.mean([covers_brain(grid) for grid in sample_grids]) >= 0.5
    if not whole_brains or (options.align == NONE and options.reference != CEREBELLUM):
        return _on_own_grid(sample_grids, options, in_mni_space=False)
    preparation = _on_template(sample_grids, options)
    fits = _fits_already(sample, preparation)
    if options.align == AUTO and fits:
        return replace(preparation, alignment=RESAMPLE)
    if options.align == AUTO:
        least = _CLOSE_CORRELATION if _are_aligned(sample, _commonest(sample_grids), options.window) else 0
        if _fits_once_registered(sample, preparation, least):
            return preparation
    return _on_own_grid(sample_grids, options, in_mni_space=fits)


def _pictures(sample: Sequence[Path], grid: Grid, window: Window | None) -> list[np.ndarray]:
    scans = (read_scan(path, window) for path in sample)
    return [thumbnail(resample(scan.volume, scan.grid, grid), grid) for scan in scans]


def _commonest(grids: Sequence[Grid]) -> Grid:
    return max(grids, key=lambda one: sum(map(one.same_as, grids)))


def _fits_already(sample: Sequence[Path], preparation: Preparation) -> bool:
    pictures = _pictures(sample, preparation.grid, preparation.window)
    return bool(np.mean([preparation.fits_template(each, _COHORT_OFFSET_MM) for each in pictures]) >= 0.7)


def _are_aligned(sample: Sequence[Path], grid: Grid, window: Window | None) -> bool:
    """Whether most scans lie on top of the first one. Of a few scans, that says nothing."""
    if len(sample) < _TRIAL_REGISTRATIONS:
        return False
    first, *others = _pictures(sample, grid, window)
    similarities = map(Reference(first, grid).compare, others) if np.ptp(first) else []
    aligned = sum(
        each.offset_mm <= _ALIGNED_OFFSET_MM and each.correlation >= _ALIGNED_CORRELATION
        for each in similarities
    )
    return 2 * aligned > len(others)


def _fits_once_registered(sample: Sequence[Path], preparation: Preparation, least_correlation: float) -> bool:
    """Whether most do. It stops as soon as a few have agreed."""
    outcomes = []
    for path in sample:
        try:
            picture = preparation.prepare(path).thumbnail
            correlation = preparation.template_reference.compare(picture).correlation
            outcomes.append(preparation.fits_template(picture) and correlation >= least_correlation)
        except UnusableScan:
            outcomes.append(False)
        if outcomes.count(outcomes[-1]) == _TRIAL_REGISTRATIONS:
            break
    return 2 * sum(outcomes) >= len(outcomes)


def _on_template(grids: Sequence[Grid], options: PreparationOptions) -> Preparation:
    finest = round(float(np.median([grid.voxel_mm.min() for grid in grids])), 2)
    grid = standard_grid(options.voxel_size or (finest if finest >= _COARSE_MM else STANDARD_VOXEL_MM))
    if options.template:
        template = _given_template(options.template)
        on_grid = resample(template.volume, template.grid, grid)
        brain = on_grid > 0.35 * np.percentile(on_grid, 95)
    else:
        template, brain = built_in_template(), anatomy.brain_mask(grid)
    scaling, region = _scaling(grid, options.reference, brain)
    return Preparation(grid, REGISTER, template, scaling, region, options.window, options.assume_orientation)


def _given_template(path: Path) -> Template:
    given, box = read_scan(path), standard_grid()
    volume = resample(given.volume, given.grid, box)
    inside = volume.sum() * box.voxel_mm.prod()
    if not inside > 0.5 * np.abs(given.volume).sum() * given.grid.voxel_mm.prod():
        raise InputError(f"{path} lies mostly outside the brain's place in MNI space. Give a template in it.")
    return Template(volume, box)


def _on_own_grid(grids: Sequence[Grid], options: PreparationOptions, *, in_mni_space: bool) -> Preparation:
    grid = _commonest(grids)
    if options.reference == CEREBELLUM and not in_mni_space:
        raise InputError(
            "--reference cerebellum needs scans in MNI space, and these stay on their own grid. "
            "Use --reference brain, or give a mask on that grid."
        )
    if options.voxel_size:
        raise InputError(
            "--voxel-size needs scans aligned to the template, and these stay on their own grid."
        )
    scaling, region = _scaling(grid, options.reference, None)
    return Preparation(grid, NONE, None, scaling, region, options.window, options.assume_orientation)


def _scaling(grid: Grid, reference: str, brain: np.ndarray | None) -> tuple[str, np.ndarray | None]:
    if reference == BRAIN:
        return BRAIN, brain
    if reference == CEREBELLUM:
        return CEREBELLUM, anatomy.pons_and_cerebellum_mask(grid)
    mask = read_scan(Path(reference))
    region = resample((mask.volume > mask.volume.max() / 2).astype(np.float32), mask.grid, grid) >= 0.5
    if not region.any():
        raise InputError(
            f"The mask {reference} marks nothing on the cohort's grid. Give one in the same space."
        )
    return MASK, region
