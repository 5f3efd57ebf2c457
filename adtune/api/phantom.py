"""Writing a synthetic cohort."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from adtune.cohorts.phantom.files import REGIONS, write_phantom
from adtune.cohorts.phantom.generator import PAPERS_COUNTS, Phantom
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
    """Write synthetic FDG scans and their table to ``out``. By default there are as many as in the papers.

    Only ``force`` lets them replace another phantom, or a table or scan that was edited.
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
