"""How exactly, and how fast, scans in known poses are registered back to MNI space.

On each axis a brain is turned by up to 15 degrees, shifted by up to 20 mm and scaled by up to 12%, onto
160x160x96 voxels. That often cuts a part of it off. The error is the mean over the brain's voxels.
With the brain as its own template the truth is the pose. With the built-in template, which is another brain,
the truth is the pose after the unmoved brain's own registration.
"""

import argparse
from pathlib import Path

import numpy as np

from adtune.cohorts.io.scans import RawScan, read_scan
from adtune.cohorts.phantom.generator import Phantom
from adtune.cohorts.preparation.steps import Template, built_in_template
from adtune.cohorts.spatial.grids import standard_grid
from adtune.cohorts.spatial.registration import register
from tests.support.downloads import posed
from tests.support.registration_errors import REAL, errors


def brains(data):
    phantom = Phantom()
    volume = phantom.scan(phantom.subjects({"AD": 1})[0])
    yield "synthetic AD", RawScan(volume, phantom.grid, phantom.grid, oriented=True, synthetic=True)
    for name in REAL:
        if (data / name).is_file():
            yield Path(name).parent.name, read_scan(data / name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--poses", type=int, default=20)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="has the real templates")
    options = parser.parse_args()
    built_in = built_in_template()
    print(f"{'brain':26}{'template':10}{'mean mm':>9}{'worst mm':>10}{'s a scan':>10}")
    for name, scan in brains(options.data):
        itself = Template(posed(scan, np.eye(4), standard_grid()), standard_grid())
        unmoved = register(scan.volume, scan.grid, built_in.volume, built_in.grid)
        for label, template, truth in (("itself", itself, np.eye(4)), ("built-in", built_in, unmoved)):
            distances, seconds = errors(scan, template, truth, options.poses)
            print(
                f"{name:26}{label:10}{distances.mean():9.2f}{distances.max():10.2f}{seconds:10.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
