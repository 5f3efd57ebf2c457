"""Writing a phantom as ordinary NIfTI files and a table."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np

from adtune.cohorts.io.scans import SYNTHETIC_MARK
from adtune.cohorts.parallel import for_each
from adtune.cohorts.phantom.generator import Phantom, PhantomSubject
from adtune.errors import InputError
from adtune.outputs import check_file, check_folder, check_unused, writing

TABLE = "cohort.csv"
REGIONS = "planted-regions.nii.gz"
_ANY_SCAN = "scans/SYN[0-9]*N[0-9][0-9][0-9][0-9][0-9].nii.gz"


def write_phantom(folder: Path, phantom: Phantom, subjects: Sequence[PhantomSubject], *, force: bool) -> Path:
    """Returns the table. With ``force``, an earlier phantom's scans go, and the user's other files stay."""
    table, scans = _table(subjects), [folder / _scan_path(subject) for subject in subjects]
    stale = sorted(set(folder.glob(_ANY_SCAN)) - set(scans))
    check_folder(folder, "OUT")
    if not force:
        if any(folder.glob("[!.]*")) and not (folder / REGIONS).is_file():
            raise InputError(
                f"{folder} already holds other files. Give a new or empty folder, or add --force."
            )
        check_unused(stale)
    check_file(folder / TABLE, "The table", force=force, start=table.encode())

    with writing(force=force) as outputs:
        save_synthetic(phantom.regions, phantom.grid.affine, outputs.draft(folder / REGIONS))
        drafts = dict(zip(subjects, map(outputs.draft, scans), strict=True))
        for_each(
            lambda subject: save_synthetic(phantom.scan(subject), phantom.grid.affine, drafts[subject]),
            subjects,
            "Writing synthetic scans",
        )
        outputs.write_text(folder / TABLE, table)  # Last, so that a new table always has all its scans.
        for path in stale:
            outputs.remove(path)
    return folder / TABLE


def _scan_path(subject: PhantomSubject) -> str:
    return f"scans/{subject.subject}.nii.gz"


def _table(subjects: Sequence[PhantomSubject]) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["subject", "diagnosis", "path", "age", "sex", "site", "severity", "synthetic"])
    for each in subjects:
        facts = [each.subject, each.diagnosis, _scan_path(each), each.age, each.sex, each.site]
        table.writerow([*facts, f"{each.severity:.4f}", "yes"])
    return text.getvalue()


def save_synthetic(volume: np.ndarray, affine: np.ndarray, path: Path) -> None:
    """As scaled integers, like a scanner's files. Twelve bits are finer than the noise, and compress well."""
    step = volume.max() / 4095
    image = nibabel.Nifti1Image(np.rint(volume / step).astype(np.int16), affine)
    image.header.set_slope_inter(step, 0)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = SYNTHETIC_MARK
    nibabel.save(image, path)
