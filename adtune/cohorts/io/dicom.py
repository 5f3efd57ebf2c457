"""Reading a DICOM series, through SimpleITK."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from adtune.cohorts.io.frames import Window, time_weights
from adtune.cohorts.records import ScanError

SUFFIXES = (".dcm", ".ima")
MAX_SLICE_VOXELS = 1024**2

# DICOM's axes point left and back, and NIfTI's right and front.
_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SERIES, _ACQUIRED_DATE, _ACQUIRED_TIME, _DURATION_MS = "0020|000e", "0008|0022", "0008|0032", "0018|1242"
_MODALITY, _SERIES_DESCRIPTION = "0008|0060", "0008|103e"

# The tracer is named inside a sequence, (0054,0016), and SimpleITK passes over sequences. These find its
# Radiopharmaceutical (0018,0031) and Code Meaning (0008,0104): a tag, perhaps its type, and a length.
_TRACER_SEQUENCE = b"\x54\x00\x16\x00"
_TRACER_NAME = re.compile(rb"(?:\x18\x00\x31\x00|\x08\x00\x04\x01)(?:LO(.)\x00|(.)\x00\x00\x00)", re.DOTALL)
_MOST_HEADER_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class _Slice:
    """One file. ``affine`` places it in DICOM's millimetres, and times are in seconds."""

    path: Path
    series: str
    shape: tuple[int, ...]
    affine: np.ndarray
    start: float
    duration: float


def is_series(path: Path) -> bool:
    """A series is given as its folder, or as one of its files."""
    return path.is_dir() or path.name.lower().endswith(SUFFIXES)


def series_files(path: Path) -> list[Path]:
    """All the files in the series' folder, DICOM or not."""
    return [file for file in sorted((path if path.is_dir() else path.parent).iterdir()) if file.is_file()]


def read_series(path: Path, window: Window | None) -> nibabel.Nifti1Image:
    """The series, with its frames averaged."""
    files = list(filter(is_dicom, series_files(path)))
    if not files:
        raise ScanError(path, "it holds no DICOM files. Give a scan's file, or the folder of one series.")
    try:
        return _assemble(path, [_slice_in(file) for file in files], window)
    except RuntimeError as error:
        raise ScanError(path, f"its DICOM files cannot be read ({str(error).splitlines()[-1]}).") from error


def count_frames(path: Path) -> int:
    """Of a series that can be read."""
    return len(_levels(path, [_slice_in(file) for file in filter(is_dicom, series_files(path))])[0])


def is_dicom(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(132)[128:] == b"DICM" and file.name != "DICOMDIR"


def describe_series(path: Path) -> tuple[str, list[str]]:
    """The series' modality, and the texts that may name its tracer. Both are empty if it cannot be read."""
    try:
        file = next(filter(is_dicom, series_files(path)))
        _, tags = _read_header(file)
        with file.open("rb") as content:
            _, _, sequence = content.read(_MOST_HEADER_BYTES).partition(_TRACER_SEQUENCE)
    except (StopIteration, OSError, RuntimeError):
        return "", []
    names = [
        sequence[found.end() : found.end() + ord(found[1] or found[2])].decode("latin-1")
        for found in _TRACER_NAME.finditer(sequence)
    ]
    return tags[_MODALITY], [*names, tags[_SERIES_DESCRIPTION]]


def _read_header(file: Path) -> tuple[Any, defaultdict[str, str]]:
    """SimpleITK's reader, and the tags, of which a missing one is empty."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(str(file))
    reader.ReadImageInformation()
    tags = {key: reader.GetMetaData(key).strip() for key in reader.GetMetaDataKeys()}
    return reader, defaultdict(str, tags)


def _slice_in(file: Path) -> _Slice:
    reader, tags = _read_header(file)
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()
    affine[:3, 3] = reader.GetOrigin()
    clock = tags[_ACQUIRED_TIME].partition(".")[0].ljust(6, "0")
    acquired = datetime.strptime((tags[_ACQUIRED_DATE] or "20000101") + clock, "%Y%m%d%H%M%S")
    start = (acquired - datetime(2000, 1, 1)).total_seconds()
    return _Slice(
        file, tags[_SERIES], reader.GetSize(), affine, start, float(tags[_DURATION_MS] or 1000) / 1000
    )


def _assemble(path: Path, slices: list[_Slice], window: Window | None) -> nibabel.Nifti1Image:
    import SimpleITK

    first = slices[0]
    if len({(each.series, each.shape) for each in slices}) > 1:
        raise ScanError(path, "its folder holds several DICOM series. Give each a folder of its own.")
    if first.shape[2] > 1:
        raise ScanError(path, "it is multi-frame DICOM. Convert it to NIfTI with dcm2niix.")
    if first.shape[0] * first.shape[1] > MAX_SLICE_VOXELS:
        raise ScanError(path, f"its header claims slices of {first.shape[0]}x{first.shape[1]} voxels.")
    levels = _levels(path, slices)
    volume = np.zeros((*first.shape[:2], len(levels)), np.float32)
    for index, frames in enumerate(levels):
        starts, durations = np.array([(frame.start, frame.duration) for frame in frames]).T
        weights = time_weights(path, starts - starts.min(), durations, window if len(frames) > 1 else None)
        for frame, weight in zip(frames, weights, strict=True):
            # Each file is read by itself, since each has its own rescale slope.
            image = SimpleITK.ReadImage(str(frame.path), SimpleITK.sitkFloat32, imageIO="GDCMImageIO")
            volume[:, :, index] += weight * SimpleITK.GetArrayViewFromImage(image)[0].T
    affine = levels[0][0].affine.copy()
    affine[:3, 2] = (levels[-1][0].affine[:3, 3] - affine[:3, 3]) / (len(levels) - 1)
    return nibabel.Nifti1Image(volume, _TO_RAS @ affine)


def _levels(path: Path, slices: list[_Slice]) -> list[list[_Slice]]:
    """The files at each position along the stack: one for each time frame."""
    normal = slices[0].affine[:3, 2] / np.linalg.norm(slices[0].affine[:3, 2])
    by_height = defaultdict(list)
    for each in slices:
        by_height[round(float(each.affine[:3, 3] @ normal), 2)].append(each)
    heights = sorted(by_height)
    gaps = np.diff(heights)
    if not len(gaps) or gaps.max() > 1.2 * gaps.min() or len(set(map(len, by_height.values()))) > 1:
        raise ScanError(path, "slices are missing from its DICOM series. Download or copy it again.")
    return [by_height[height] for height in heights]
