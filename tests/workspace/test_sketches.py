import numpy as np
import pytest

from adtune.cohorts.identity.same_scan import SAMPLES, matches, view
from adtune.cohorts.phantom.generator import Phantom
from adtune.workspace.sketches import sketch


def test_sketches_find_rounded_copies_and_confuse_no_two_people():
    phantom = Phantom(voxel_size=10)
    scans = [phantom.scan(person) for person in phantom.subjects(200)]
    copies = [np.round(scan * 255 / scan.max()) for scan in scans[:50]]

    def sketches(volumes):
        return sketch(np.array([[view(volume)] for volume in volumes]))

    found = matches(sketches(copies + scans[300:]), sketches(scans[:300]))
    assert found == [(index, index) for index in range(50)]


def test_the_sums_that_stored_sketches_depend_on_stay_the_same():
    assert sketch(np.arange(SAMPLES))[:3] == pytest.approx([1546.44, 3529.7, -160.51], rel=1e-4)
