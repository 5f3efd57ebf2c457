"""How far two people stay below the score that counts as a match, how far copies lie above it, and the time.

Each cohort is scored whole, and in groups of a dozen. Copies are scored against the whole cohort, and in
groups of a dozen scans that hold six people twice. The folders are of scans that share a grid.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from adtune.cohorts.identity.descriptors import MEDIAN_FROM, MedianScan
from adtune.cohorts.identity.same_person import MATCH, Gallery
from adtune.cohorts.io.discovery import find_scans
from adtune.cohorts.io.scans import read_scan
from adtune.cohorts.phantom.generator import Phantom
from tests.support.copies import CHANGES

DOZEN = 12
# Voxel size, effect, and subjects a class
PHANTOMS = [(2, 1, 20), (4, 0, 50), (4, 10, 50), (8, 1, 1000), (10, 4, 100), (12, 1, 100), (12, 10, 100)]


def gallery_of(read, count, grid):
    median = MedianScan.of(map(read, range(min(count, MEDIAN_FROM))), grid)
    descriptors, seconds = [], 0
    for volume in map(read, range(count)):
        started = time.process_time()
        descriptors.append(median.describe(volume, grid))
        seconds += time.process_time() - started
    return Gallery(median, np.array(descriptors), np.arange(count)), seconds


def scores_within(volumes, grid):
    gallery, _ = gallery_of(volumes.__getitem__, len(volumes), grid)
    scores = np.array(list(gallery.scores(gallery.descriptors, gallery.owners)))
    return np.maximum(scores, scores.T)


def measure(name, read, count, grid, copies, random):
    gallery, seconds = gallery_of(read, count, grid)
    started = time.process_time()
    whole = max(row.max() for row in gallery.scores(gallery.descriptors, gallery.owners))
    comparing = time.process_time() - started
    groups = np.arange(min(count, 20 * DOZEN) // DOZEN * DOZEN).reshape(-1, DOZEN)
    dozens = max(scores_within(list(map(read, group)), grid).max() for group in groups)

    lowest, twice = [], []
    chosen = random.choice(count, min(copies, count) // 6 * 6, replace=False)
    originals = list(map(read, chosen))
    for change in CHANGES.values():
        changed = [change(volume, grid, random) for volume in originals]
        descriptors = np.array([gallery.median.describe(volume, grid) for volume in changed])
        lowest.append(min(row[own] for own, row in zip(chosen, gallery.scores(descriptors), strict=True)))
        for start in range(0, len(chosen), 6):
            twice += list(scores_within(originals[start:][:6] + changed[start:][:6], grid).diagonal(6))
    figures = "".join(f"{figure:10.2f}" for figure in (whole, dozens, *lowest))
    found = np.mean(np.array(twice) >= MATCH)
    print(
        f"{name:26}{count:6}{figures}{found:10.0%}{1000 * seconds / count:10.1f}{comparing:10.2f}", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--copies", type=int, default=48)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    print(f"A match is {MATCH} or more. Two people's highest score, then the copies' lowest. Processor time.")
    columns = ("whole", "dozens", *CHANGES, "twice", "ms a scan", "compare s")
    print(f"{'':26}{'scans':>6}" + "".join(f"{column:>10}" for column in columns))
    for folder in options.folders:
        scans = [read_scan(path) for path in sorted(find_scans(folder))]
        volumes = [scan.volume for scan in scans]
        measure(folder.name, volumes.__getitem__, len(scans), scans[0].grid, options.copies, random)
    for voxel_size, effect, per_class in PHANTOMS:
        phantom = Phantom(voxel_size=voxel_size, effect=effect, seed=options.seed)
        volumes = [phantom.scan(subject) for subject in phantom.subjects(per_class)]
        name = f"phantom {voxel_size} mm, effect {effect}"
        measure(name, volumes.__getitem__, len(volumes), phantom.grid, options.copies, random)


if __name__ == "__main__":
    main()
