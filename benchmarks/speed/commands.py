"""Every command's time, through the command line and through the Python API, as the cohort grows.

The cohorts are phantoms. The search is two trials of one epoch, so it shows the fixed costs. The API's
times are from one process, which has imported its libraries by the second size.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import adtune


def steps(table, scan, out):
    """Each command's arguments, and its function."""
    search = ["--task=ad_nc", "--space=quick", "--trials=2", "--set=epochs=1"]
    return {
        "import": ([table], partial(adtune.import_cohort, table)),
        "cohort": ([], adtune.cohort),
        "search": (search, partial(adtune.search, "ad_nc", space="quick", trials=2, set={"epochs": 1})),
        "status": ([], adtune.status),
        "evaluate": ([], adtune.evaluate),
        "report": ([], adtune.report),
        "predict": ([scan], partial(adtune.predict, [scan])),
        "explain": ([scan, f"--out={out}"], partial(adtune.explain, [scan], out=out, force=True)),
    }


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def command(*arguments):
    subprocess.run([sys.executable, "-m", "adtune", *arguments], capture_output=True, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, nargs="+", default=[60, 300, 3000])
    parser.add_argument("--voxel-size", type=float, default=2.0)
    options = parser.parse_args()
    print(f"adtune --help: {min(seconds(command, '--help') for _ in range(3)):.2f} s")
    print("Subjects  Command    CLI s   API s")
    for subjects in options.subjects:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            table = adtune.phantom(
                folder / "phantom", per_class=subjects // 3, voxel_size=options.voxel_size
            ).table
            scan = min((table.parent / "scans").iterdir())
            for title, (arguments, function) in steps(table, scan, folder / "maps").items():
                cli = seconds(command, title, *arguments, f"--workspace={folder / 'cli'}")
                api = seconds(function, workspace=folder / "api")
                print(f"{subjects:8}  {title:8} {cli:7.2f} {api:7.2f}", flush=True)


if __name__ == "__main__":
    main()
