"""Files that show a scan's person, and are too changed for its signature to match."""

from pathlib import Path

import nibabel
import numpy as np

from adtune.cohorts.io.scans import read_scan
from adtune.cohorts.spatial.grids import blur
from tests.support.copies import moved


def changed_copy(source, path, seed=0, *, turned=True):
    """Smoothed by 8 mm and rescaled. If ``turned``, that is by 3 degrees, with a shift of 2 mm."""
    scan = read_scan(Path(source))
    volume = moved(scan.volume, scan.grid, np.random.default_rng(seed)) if turned else scan.volume
    nibabel.Nifti1Image(0.37 * blur(volume, scan.grid, 8), scan.grid.affine).to_filename(path)
    return path
