"""Quality control: how like the cohort's typical scan each scan is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adtune.cohorts.records import LabelledScan, Note, refuse
from adtune.cohorts.spatial.grids import Grid
from adtune.cohorts.spatial.similarity import Reference
from adtune.errors import InputError

# A failure is far beyond what disease does to a brain, so that no patient is left out for being ill.
_FAILED_CORRELATION = 0.6
# Where the others agree closely, a scan also fails below this if it is several times as unlike as they are.
_ODD_CORRELATION = 0.9
_ODD_RATIO = 5
_FAILED_OFFSET_MM = 8.0
_FAILED_MISSING = 0.12
_DOUBTFUL_OFFSET_MM = 4.0
_DOUBTFUL_MISSING = 0.03
_OUTLIER_SPREADS = 6
_LEAST_SPREAD = 0.005

_LINED_UP_CORRELATION = 0.7
_LINED_UP_OFFSET_MM = 4.0
_MOST_FAILURES = 0.3
_MOST_CLASS_FAILURES = 0.5
_FEW_FAILURES = 2
_REMEDY = (
    "Whole-brain scans can be aligned with --align register, and a --template if they are not FDG. "
    "Align other scans before importing them."
)


@dataclass(frozen=True)
class QualityResult:
    """``score`` is the correlation with the typical scan. ``reason`` is empty if nothing is wrong."""

    score: float
    failed: bool
    reason: str


@dataclass(frozen=True, eq=False)
class QualityReference:
    """The median thumbnail, with the median and the robust deviation of the scans' correlations with it."""

    picture: np.ndarray
    grid: Grid
    correlation: float
    spread: float

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.picture, self.grid)

    def check(self, picture: np.ndarray) -> QualityResult:
        similarity = self.reference.compare(picture)
        score = round(similarity.correlation, 4)
        lowest = max(_FAILED_CORRELATION, min(_ODD_CORRELATION, 1 - _ODD_RATIO * (1 - self.correlation)))
        failed = (
            score < lowest or similarity.missing > _FAILED_MISSING or similarity.offset_mm > _FAILED_OFFSET_MM
        )
        if score >= _FAILED_CORRELATION and similarity.missing > _DOUBTFUL_MISSING:
            reason = f"it is cut off or out of place: {similarity.missing:.0%} of the brain has no signal."
        elif score >= _FAILED_CORRELATION and similarity.offset_mm > _DOUBTFUL_OFFSET_MM:
            reason = f"it lies about {similarity.offset_mm:.0f} mm out of line with the cohort's scans."
        elif failed or score < self.correlation - _OUTLIER_SPREADS * self.spread:
            reason = (
                f"it is unlike the cohort's scans (correlation {score:.2f}, usually {self.correlation:.2f})."
            )
        else:
            reason = ""
        return QualityResult(score, failed, reason)


def fit_quality_reference(pictures: Sequence[np.ndarray], grid: Grid) -> QualityReference:
    """Raises ``InputError`` if the scans, given as thumbnails, plainly do not line up."""
    median = np.median(pictures, axis=0)
    reference = Reference(median, grid)
    similarities = [reference.compare(picture) for picture in pictures]
    correlations = np.array([similarity.correlation for similarity in similarities])
    usual = float(np.median(correlations))
    offset = float(np.median([similarity.offset_mm for similarity in similarities]))
    if not (usual >= _LINED_UP_CORRELATION and offset <= _LINED_UP_OFFSET_MM):
        raise InputError(
            f"The brains do not line up: a typical scan has a correlation of {usual:.2f} with the cohort's "
            f"median, and lies {min(offset, 99):.0f} mm or more from it. {_REMEDY}"
        )
    spread = 1.4826 * float(np.median(np.abs(correlations - usual)))
    return QualityReference(median, grid, usual, max(spread, _LEAST_SPREAD))


def check_failures(failures: Sequence[Note], scans: Sequence[LabelledScan]) -> None:
    """Refuse so many failures that the fault lies with the cohort, and not with single scans."""
    if len(failures) > _MOST_FAILURES * len(scans):
        refuse(
            failures,
            f"With {len(failures)} of {len(scans)} scans failing, the brains do not line up. {_REMEDY}",
        )
    for diagnosis in sorted({scan.diagnosis for scan in scans}):
        sources = {scan.source for scan in scans if scan.diagnosis == diagnosis}
        own = [note for note in failures if note.source in sources]
        if len(own) > max(_MOST_CLASS_FAILURES * len(sources), _FEW_FAILURES):
            refuse(
                own,
                f"{len(own)} of the {len(sources)} {diagnosis} scans fail, so a model would tell the classes "
                "apart by how they were scanned or processed. Prepare all classes in the same way.",
            )
