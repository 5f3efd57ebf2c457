"""Writing a phantom as ordinary NIfTI files and a table."""

import csv
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np

from adtune.cohorts.parallel import for_each
from adtune.cohorts.phantom import Phantom, PhantomSubject
from adtune.cohorts.scans import SYNTHETIC_MARK
from adtune.errors import InputError

TABLE = "cohort.csv"
REGIONS = "planted-regions.nii.gz"


def write_phantom(folder: Path, phantom: Phantom, subjects: Sequence[PhantomSubject]) -> Path:
    """Returns the table. The folder must be new, empty or an earlier phantom's."""
    if folder.exists() and not (folder / REGIONS).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds other files. Give a new or empty folder.")
    (folder / "scans").mkdir(parents=True, exist_ok=True)
    # Until the new table is written, the old one would give the new scans wrong diagnoses.
    (folder / TABLE).unlink(missing_ok=True)
    save_synthetic(phantom.regions, phantom.grid.affine, folder / REGIONS)

    def write(subject: PhantomSubject) -> list[object]:
        path = f"scans/{subject.subject}.nii.gz"
        save_synthetic(phantom.scan(subject), phantom.grid.affine, folder / path)
        return [subject.subject, subject.diagnosis, path, subject.age, subject.sex, subject.site]

    rows = for_each(write, subjects, "Writing synthetic scans")
    with (folder / TABLE).open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["subject", "diagnosis", "path", "age", "sex", "site", "severity", "synthetic"])
        for row, subject in zip(rows, subjects, strict=True):
            table.writerow([*row, f"{subject.severity:.4f}", "yes"])
    return folder / TABLE


def save_synthetic(volume: np.ndarray, affine: np.ndarray, path: Path) -> None:
    """As scaled integers, like a scanner's files. Twelve bits are finer than the noise, and compress well."""
    step = volume.max() / 4095
    image = nibabel.Nifti1Image(np.rint(volume / step).astype(np.int16), affine)
    image.header.set_slope_inter(step, 0)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = SYNTHETIC_MARK
    nibabel.save(image, path)
