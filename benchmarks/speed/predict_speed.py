"""How long `adtune predict` takes at 79x95x69: one scan from a cold start, and each further one.

    python -m benchmarks.speed.predict_speed [--scans 60] [--filter gaussian]

The model is the papers' 9-map network. Importing torch alone is timed beside it, as the floor.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import adtune

REPEATS = 3


def seconds(*arguments: object) -> np.ndarray:
    """The wall and CPU time of the quickest of a few new Python processes."""

    def clocks() -> np.ndarray:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

    runs = []
    for _ in range(REPEATS):
        start = clocks()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        runs.append(clocks() - start)
    return np.min(runs, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=60)
    parser.add_argument("--filter", default="gaussian")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Path(scratch, "work")
        phantom = adtune.phantom(Path(scratch, "phantom"), per_class={"MCI": 8, "NC": 8})
        adtune.import_cohort(phantom.table, workspace=workspace)
        adtune.search(
            "mci_nc", space="paper-filters", set={"filter": options.filter, "epochs": 1},
            tracking_uri="none", report=False, workspace=workspace,
        )  # fmt: skip
        files = sorted(Path(scratch, "phantom", "scans").iterdir())
        scans = [files[index % len(files)] for index in range(options.scans + 1)]
        command = ("-m", "adtune", "predict", "--json", "--workspace", workspace)
        one, many = seconds(*command, scans[0]), seconds(*command, *scans)
    rows = {"import torch": seconds("-c", "import torch"), "one scan, cold": one}
    rows["each further scan"] = (many - one) / options.scans
    print(f"{'seconds':18}{'wall':>8}{'CPU':>8}")
    for title, (wall, cpu) in rows.items():
        print(f"{title:18}{wall:8.3f}{cpu:8.3f}")


if __name__ == "__main__":
    main()
