"""A phantom's table and scans, for tests that change them and import them."""

import csv
import shutil

import nibabel
import numpy as np

import adtune
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import find_workspace


class Study:
    """A copy of the small phantom whose rows and files a test may change."""

    def __init__(self, phantom, folder):
        self.folder = shutil.copytree(phantom, folder / "study")
        self.workspace = folder / "workspace"
        with (self.folder / "cohort.csv").open() as file:
            self.rows = list(csv.DictReader(file))

    def table(self, rows, name="table.csv"):
        with (self.folder / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="\t" if name.endswith("tsv") else ",")
            writer.writeheader()
            writer.writerows(rows)
        return self.folder / name

    def run(self, rows=None, **options):
        return adtune.import_cohort(self.table(rows or self.rows), **{"workspace": self.workspace} | options)

    def path(self, row):
        return self.folder / row["path"]

    def rewrite(self, row, change, affine=None):
        image = nibabel.load(self.path(row))
        volume = change(image.get_fdata()).astype(np.float32)
        nibabel.Nifti1Image(volume, image.affine if affine is None else affine).to_filename(self.path(row))

    def disguised(self, row, subject):
        """The same scan under another id: rescaled, with its axes turned, and in another format."""
        turned = nibabel.load(self.path(row)).as_reoriented([[2, -1], [0, 1], [1, -1]])
        copy = nibabel.MGHImage(turned.get_fdata(dtype=np.float32) * 0.37, turned.affine)
        copy.to_filename(self.folder / f"{subject}.mgz")
        return row | {"subject": subject, "path": f"{subject}.mgz"}

    def stored(self, fingerprint=None):
        return load_cohort(find_workspace(self.workspace), fingerprint)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
