"""Writing a synthetic cohort."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from adtune.cohorts.phantom.generator import PAPERS_COUNTS, Phantom
from adtune.cohorts.phantom.writer import REGIONS, write_phantom
from adtune.cohorts.spatial.grids import STANDARD_VOXEL_MM
from adtune.tasks import DIAGNOSES, TASKS
from adtune.workspace.root import PathLike


@dataclass(frozen=True)
class PhantomResult:
    """``best_accuracy`` is, for each binary task, the balanced accuracy that no model can beat on average."""

    table: Path
    regions: Path
    subjects: int
    classes: dict[str, int]
    shape: tuple[int, ...]
    best_accuracy: dict[str, float]
    synthetic: bool = True


def phantom(
    out: PathLike,
    *,
    per_class: int | Mapping[str, int] | None = None,
    effect: float = 1.0,
    seed: int = 0,
    voxel_size: float = STANDARD_VOXEL_MM,
    pattern: int = 0,
    force: bool = False,
) -> PhantomResult:
    """Write a synthetic FDG-PET cohort, on which to rehearse a study: NIfTI files and their table.

    Args:
        out: A new or empty folder.
        per_class: Subjects in each class, or a count for each of AD, MCI and NC. Default: 94, 97 and 102.
        effect: How far apart the classes are, from 0 (no signal) through 1 (as in life) to 10.
        seed: Another seed gives other people.
        voxel_size: In mm. 2 gives the papers' 79x95x69 voxels.
        pattern: 0 plants the disease in Alzheimer's regions, and any other number in random ones.
        force: Replace another phantom, or a table or scan that was edited.

    Returns:
        The ``table`` to import, the map of the planted ``regions``, and each task's ``best_accuracy``.

    Example:
        >>> adtune.phantom("phantom", per_class=40, voxel_size=4).table
    """
    model = Phantom(effect=effect, seed=seed, voxel_size=voxel_size, pattern=pattern)
    subjects = model.subjects(PAPERS_COUNTS if per_class is None else per_class)
    folder = Path(out).expanduser().absolute()
    return PhantomResult(
        table=write_phantom(folder, model, subjects, force=force),
        regions=folder / REGIONS,
        subjects=len(subjects),
        classes={name: sum(subject.diagnosis == name for subject in subjects) for name in DIAGNOSES},
        shape=model.grid.shape,
        best_accuracy={
            name: model.best_accuracy(*task.classes) for name, task in TASKS.items() if len(task.classes) == 2
        },
    )
