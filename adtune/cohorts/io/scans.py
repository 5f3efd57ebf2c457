"""Reading one scan, in any supported format and orientation, as an upright volume."""

import gzip
import math
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel import ecat, orientations
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.spatialimages import HeaderDataError, SpatialImage
from nibabel.wrapstruct import WrapStructError

from adtune.cohorts.io import dicom
from adtune.cohorts.io.frames import Window, frame_weights, sidecar_path
from adtune.cohorts.records import ScanError
from adtune.cohorts.spatial.grids import Grid

# Each format of single files, best first for a scan that is there in several. nibabel reads a format unless
# ``_open`` says otherwise. DICOM is apart, since a scan is a folder of its files.
FORMATS = {
    "NIfTI": (".nii", ".nii.gz"),
    "Analyze": (".hdr", ".hdr.gz"),
    "MGH": (".mgz", ".mgh"),
    "MINC": (".mnc",),
    "ECAT": (".v",),
}
SUFFIXES = tuple(suffix for suffixes in FORMATS.values() for suffix in suffixes)
FORMAT_NAMES = f"{', '.join(FORMATS)} or DICOM"

SYNTHETIC_MARK = "adtune phantom (synthetic)"
MAX_VOXELS = 2**27
MAX_FRAMES = 500
MIN_EXTENT_MM, MAX_EXTENT_MM = 2.5, 2500  # A factor of 1000 apart, so that only one unit can fit.

_ECAT_UNKNOWN = 8
_MM_PER_NIFTI_UNIT = {1: 1000.0, 3: 0.001}  # Metres and microns, in the lowest three bits of xyzt_units
_MOST_COMPRESSION = {".gz": 1032, ".mgz": 1032, ".bz2": math.inf, ".zst": math.inf}
_TOO_SHORT = "the file is shorter than its header says. Download or copy it again."
# What nibabel's readers raise for a damaged file.
_DAMAGE = (
    ImageFileError,
    HeaderDataError,
    WrapStructError,
    MGHError,
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    zlib.error,
)


@dataclass(frozen=True, eq=False)
class RawScan:
    """``volume`` is (X, Y, Z) float32 on the upright ``grid``. ``stored`` is the file's own grid.

    Unless the file is ``oriented``, its format's usual orientation was assumed.
    """

    volume: np.ndarray
    grid: Grid
    stored: Grid
    oriented: bool
    synthetic: bool


def read_scan(path: Path, window: Window | None = None) -> RawScan:
    """A file, or a folder that holds a DICOM series. Frames inside ``window`` are averaged, and NaN is 0."""
    try:
        image = _open(path, window)
        _check_header(path, image)
        stored = _stored_grid(path, image)
        _check_length(path, image)
        volume = _average_frames(path, image, window)
    except _DAMAGE as error:
        raise ScanError(path, _explain(error)) from error
    oriented = _is_oriented(image)
    if isinstance(image, ecat.EcatImage) and not oriented:
        volume = np.flip(volume)  # As nibabel does for a patient who lay head first
    turn = orientations.io_orientation(stored.affine)
    upright = orientations.apply_orientation(volume, turn)
    grid = Grid(upright.shape, stored.affine @ orientations.inv_ornt_aff(turn, stored.shape))
    header = image.header
    synthetic = isinstance(header, nibabel.AnalyzeHeader) and SYNTHETIC_MARK in str(header["descrip"])
    return RawScan(upright, grid, stored, oriented, synthetic)


def is_dynamic(path: Path) -> bool:
    """Whether a scan that can be read has several time frames. Only headers are read."""
    frames = dicom.count_frames(path) if dicom.is_series(path) else math.prod(_open(path, None).shape[3:])
    return frames > 1


def files_of(path: Path) -> list[Path]:
    """Every existing file that reading ``path`` may depend on."""
    try:
        if dicom.is_series(path) and path.exists():
            return dicom.series_files(path)
        companions = (".hdr", ".img", ".hdr.gz", ".img.gz", ".mat", ".json")
        files = [path, *(sidecar_path(path).with_suffix(suffix) for suffix in companions)]
        return [file for file in files if file.is_file()]
    except OSError as error:
        raise ScanError(path, f"it cannot be reached ({error.strerror}).") from error


def describe_header(path: Path) -> tuple[str, list[str]] | None:
    """The modality and the texts that may name the tracer, if the format has them and they can be read."""
    with suppress(OSError, WrapStructError):
        if dicom.is_series(path):
            return dicom.describe_series(path)
        if path.name.lower().endswith(FORMATS["ECAT"]):
            with path.open("rb") as file:
                header = ecat.EcatHeader.from_fileobj(file)
            return "", [header["radiopharmaceutical"].item().decode("latin-1")]
    return None


def _open(path: Path, window: Window | None) -> Any:
    name = path.name.lower()
    if not path.exists():
        raise ScanError(path, "there is no such file. Check the path, and --images.")
    if dicom.is_series(path):
        return dicom.read_series(path, window)
    if name.endswith((".i", ".i.hdr")):
        raise ScanError(
            path, "this is Interfile, which adtune cannot read. Download the scan as NIfTI or DICOM instead."
        )
    if path.stat().st_size == 0:
        raise ScanError(path, "the file is empty (0 bytes). Download or export it again.")
    if name.endswith(FORMATS["ECAT"]):
        return _open_ecat(path)
    return nibabel.load(path, mmap=False)


def _open_ecat(path: Path) -> Any:
    image = ecat.load(path)
    # nibabel turns a head-first scan upright. It would mirror the others.
    if image.header["patient_orientation"] not in (*ecat.patient_orient_neurological, _ECAT_UNKNOWN):
        raise ScanError(
            path, "its ECAT header says feet first. Convert it to NIfTI, and check left and right."
        )
    return image


def _check_header(path: Path, image: Any) -> None:
    """Refuse what is no brain volume, before any memory is taken for it."""
    if not isinstance(image, SpatialImage):
        raise ScanError(path, f"it is a {type(image).__name__}, not a volume.")
    shape = [int(size) for size in image.shape]
    claimed = "x".join(map(str, shape))
    if len(shape) < 3 or min(shape[:3]) < 2 or min(shape) < 1 or math.prod(shape[4:]) > 1:
        raise ScanError(path, f"its shape is {claimed}, and a scan is a 3D volume or a series of them.")
    if math.prod(shape[:3]) > MAX_VOXELS or math.prod(shape[3:]) > MAX_FRAMES:
        raise ScanError(
            path,
            f"its header claims {claimed} voxels, and the limit is {MAX_VOXELS:,} in each of {MAX_FRAMES} "
            "frames. The file is probably damaged.",
        )
    if not isinstance(image, ecat.EcatImage) and image.get_data_dtype().kind not in "iuf":
        raise ScanError(path, "its voxels are colours or complex numbers, not intensities.")


def _stored_grid(path: Path, image: Any) -> Grid:
    """In millimetres. A unit that gives an absurd size is a slip in the header, and is ignored."""
    affine = image.affine
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise ScanError(path, "its header gives no usable voxel size. Export it again.")
    grid = Grid(tuple(int(size) for size in image.shape[:3]), affine)
    extent = grid.extent_mm.max()
    if isinstance(image, nibabel.Nifti1Pair):
        unit = _MM_PER_NIFTI_UNIT.get(int(image.header["xyzt_units"]) % 8)
        if unit and MIN_EXTENT_MM < unit * extent <= MAX_EXTENT_MM:
            return grid.scaled(unit)
    if extent > MAX_EXTENT_MM:
        raise ScanError(path, f"its header says that it is {extent:.0f} mm across. Correct its voxel size.")
    return grid


def _check_length(path: Path, image: Any) -> None:
    """nibabel takes all the memory that a header claims before it finds the file too short."""
    if not isinstance(image.dataobj, ArrayProxy):
        return
    data = Path(image.file_map["image"].filename)
    if not data.exists():
        raise ScanError(path, f"this is only a header, and {data.name} is not beside it.")
    needed = math.prod(map(int, image.shape)) * image.get_data_dtype().itemsize
    if needed > data.stat().st_size * _MOST_COMPRESSION.get(data.suffix.lower(), 1):
        raise ScanError(path, _TOO_SHORT)


def _is_oriented(image: Any) -> bool:
    if isinstance(image, nibabel.Nifti1Pair):
        return bool(image.header["sform_code"] or image.header["qform_code"])
    if isinstance(image, nibabel.AnalyzeImage):
        return Path(str(image.file_map["mat"].filename)).exists()
    return not isinstance(image, ecat.EcatImage) or image.header["patient_orientation"] != _ECAT_UNKNOWN


def _average_frames(path: Path, image: Any, window: Window | None) -> np.ndarray:
    shape = tuple(int(size) for size in image.shape[:3])
    frames = math.prod(image.shape[3:])
    if frames == 1:
        return _finite(np.asarray(image.dataobj, dtype=np.float32)).reshape(shape)
    if isinstance(image.dataobj, ArrayProxy):
        # Or a compressed file would be unpacked from its start again for each frame.
        image = nibabel.load(path, mmap=False, keep_file_open=True)
    total = np.zeros(shape, np.float32)
    for frame, weight in enumerate(frame_weights(path, image, window)):
        if weight > 0:
            total += weight * _finite(image.dataobj[:, :, :, frame]).reshape(shape)
    return _finite(total)


def _finite(volume: np.ndarray) -> np.ndarray:
    finite = np.isfinite(volume)
    return volume if finite.all() else np.where(finite, volume, 0)


def _explain(error: Exception) -> str:
    text = " ".join(str(error).split())
    if (isinstance(error, gzip.BadGzipFile) and "CRC" not in text) or "not a gzip file" in text:
        return "it is named .gz but is not compressed. Take .gz off its name."
    if isinstance(error, EOFError) or text.startswith("Expected "):
        return _TOO_SHORT
    if isinstance(error, ImageFileError):
        return f"it is not an image that adtune can read ({FORMAT_NAMES})."
    return f"it cannot be read ({text})."
