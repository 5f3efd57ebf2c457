"""The steps that turn a raw scan into a network's input. They depend on no other scan."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nibabel
import numpy as np

from adtune.cohorts.identity import same_scan
from adtune.cohorts.io.frames import Window
from adtune.cohorts.io.scans import MIN_EXTENT_MM, RawScan, read_scan
from adtune.cohorts.quality.checks import QualityReference
from adtune.cohorts.records import ScanError
from adtune.cohorts.spatial import anatomy
from adtune.cohorts.spatial.grids import Grid, resample, standard_grid
from adtune.cohorts.spatial.similarity import Reference, thumbnail
from adtune.errors import InputError
from adtune.preprocessing.intensity import foreground, scale_intensity

# Resample the scans that fit the template and register the rest; register all; or leave all where they are.
RESAMPLE, REGISTER, NONE = "resample", "register", "none"
# What intensity is scaled by
BRAIN, CEREBELLUM, MASK = "brain", "cerebellum", "mask"
BLANK = "the scan is empty: its voxels are all zero, negative or the same."
UNORIENTED = (
    "its header has no orientation, unlike the cohort's other scans, so left cannot be told from right. "
    "Save it as NIfTI with an sform, or put SPM's .mat file beside an Analyze pair."
)

# Real scans in MNI space lie about 3 mm from the built-in template.
_FIT_OFFSET_MM = 5.0
_FIT_CORRELATION = 0.85
_REGISTERED_CORRELATION = 0.65
_WHOLE_BRAIN_MM = 100
_PLAUSIBLE_SCALES = (0.65, 1.4)


class UnusableScan(ScanError):
    """A scan that can be read, but whose content is no use: empty, cut off or out of line."""


@dataclass(frozen=True, eq=False)
class Template:
    volume: np.ndarray
    grid: Grid

    @property
    def is_built_in(self) -> bool:
        built_in = built_in_template()
        return self.grid.same_as(built_in.grid) and np.allclose(self.volume, built_in.volume, atol=1e-4)


@dataclass(frozen=True, eq=False)
class PreparedScan:
    """``volume`` is (X, Y, Z) float32 on ``grid``. ``transform`` takes its millimetres to the file's."""

    volume: np.ndarray
    signature: np.ndarray
    thumbnail: np.ndarray
    grid: Grid
    stored: Grid
    transform: np.ndarray
    registered: bool
    synthetic: bool

    def to_source(self, values: np.ndarray) -> nibabel.Nifti1Image:
        """A map (X, Y, Z) on the cohort's grid, as an image that overlays the scan's own file."""
        moved = resample(values, self.grid, self.stored, np.linalg.inv(self.transform))
        return nibabel.Nifti1Image(moved, self.stored.affine)


@dataclass(frozen=True, eq=False)
class Preparation:
    """Intensity is scaled by the mean in ``region``, or in each scan's own foreground if there is none.

    ``quality`` is None during an import, until the cohort's scans are prepared.
    """

    grid: Grid
    alignment: str
    template: Template | None
    scaling: str
    region: np.ndarray | None
    window: Window | None
    assume_orientation: bool
    quality: QualityReference | None = None

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.grid.shape, self.alignment, self.window)).encode())
        arrays = [self.grid.affine, self.region]
        if self.template:
            arrays += [self.template.volume, self.template.grid.affine]
        for array in arrays:
            digest.update(b"-" if array is None else array.tobytes())
        return digest.hexdigest()

    @cached_property
    def template_reference(self) -> Reference:
        assert self.template is not None
        on_grid = resample(self.template.volume, self.template.grid, self.grid)
        return Reference(thumbnail(on_grid, self.grid), self.grid)

    @property
    def user_files(self) -> tuple[str, ...]:
        """Which of the user's own images it holds: "template", "mask", both or neither."""
        held = {"template": self.template and not self.template.is_built_in, "mask": self.scaling == MASK}
        return tuple(name for name in held if held[name])

    def describe(self) -> str:
        alignment = {
            RESAMPLE: "The scans fit the template, and are only resampled, to",
            REGISTER: "The scans are registered to the template (affine), on",
            NONE: "The scans are not aligned to the template, and stay on their own grid of",
        }
        scaling = {BRAIN: "the brain", CEREBELLUM: "the pons and cerebellum", MASK: "the given mask"}
        return (
            f"{alignment[self.alignment]} {self.grid}. "
            f"Intensity is scaled by the mean of {scaling[self.scaling]}."
        )

    def fits_template(self, picture: np.ndarray, within_mm: float = _FIT_OFFSET_MM) -> bool:
        similarity = self.template_reference.compare(picture)
        return similarity.correlation >= _FIT_CORRELATION and similarity.offset_mm <= within_mm

    def prepare(self, path: Path) -> PreparedScan:
        """Raises ``ScanError`` for a scan that cannot be read or used, or is unlike the cohort."""
        scan = read_scan(path, self.window)
        if is_blank(scan):
            raise UnusableScan(path, BLANK)
        if not scan.oriented and not self.assume_orientation:
            raise ScanError(path, UNORIENTED)
        # A cohort's own grid can be in metres, where its headers' unit was missing or went unread.
        in_metres = self.grid.extent_mm.max() <= MIN_EXTENT_MM < scan.grid.extent_mm.max()
        grid, transform = self.grid.scaled(1000) if in_metres else self.grid, np.eye(4)
        volume = resample(scan.volume, scan.grid, grid)
        registered = self.alignment == REGISTER or (
            self.alignment == RESAMPLE and not self.fits_template(thumbnail(volume, self.grid))
        )
        if registered:
            transform = self._register(path, scan)
            volume = resample(scan.volume, scan.grid, grid, transform)
        try:
            volume = scale_intensity(volume, foreground(volume) if self.region is None else self.region)
        except InputError as error:
            raise UnusableScan(path, f"{error}. It may be cut off, or lie elsewhere.") from error
        signature = np.stack([same_scan.view(scan.volume), same_scan.view(volume)])
        picture = thumbnail(volume, self.grid)
        if registered and self.template_reference.compare(picture).correlation < _REGISTERED_CORRELATION:
            raise UnusableScan(path, "registration failed: the result does not look like the template.")
        if self.quality and (result := self.quality.check(picture)).failed:
            raise UnusableScan(path, result.reason)
        return PreparedScan(
            volume, signature, picture, grid, scan.stored, transform, registered, scan.synthetic
        )

    def _register(self, path: Path, scan: RawScan) -> np.ndarray:
        from adtune.cohorts.spatial.registration import register

        assert self.template is not None
        if not covers_brain(scan.grid):
            raise UnusableScan(
                path, f"it is cut off or not a brain: {scan.grid} are too few to register to the template."
            )
        try:
            transform = register(scan.volume, scan.grid, self.template.volume, self.template.grid)
        except RuntimeError as error:
            raise UnusableScan(path, "registration failed: it found no overlap with the template.") from error
        scales = np.linalg.svd(transform[:3, :3], compute_uv=False)
        if scales.min() < _PLAUSIBLE_SCALES[0] or scales.max() > _PLAUSIBLE_SCALES[1]:
            raise UnusableScan(
                path, "registration failed: it is cut off, or not the size and shape of a brain."
            )
        return transform


def built_in_template() -> Template:
    """Only the papers' box takes part in registration, since many scans end at its floor."""
    return Template(resample(anatomy.pet_template(), anatomy.HEAD, standard_grid()), standard_grid())


def is_blank(scan: RawScan) -> bool:
    return bool(scan.volume.max() <= max(scan.volume.min(), 0))


def covers_brain(grid: Grid) -> bool:
    return bool(grid.extent_mm.min() >= _WHOLE_BRAIN_MM)
