"""The time and peak memory of ``adtune import`` on aligned scans, as the cohort grows.

At 2 mm, 3,000 scans need 8 GB of scratch space.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MB = 2**20


def run(*arguments):
    """Wall seconds, processor seconds and peak resident bytes of one adtune command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "adtune", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, nargs="+", default=[300, 3000])
    parser.add_argument("--voxel-size", type=float, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, workspace = Path(scratch) / "phantom", Path(scratch) / "workspace"
        run("phantom", folder, "--per-class", max(options.scans) // 3 + 1, "--voxel-size", options.voxel_size)
        lines = (folder / "cohort.csv").read_text("utf-8").splitlines(keepends=True)
        print(
            f"{'scans':>6}{'s':>8}{'ms a scan':>11}{'cpu s':>8}{'again s':>9}{'peak MB':>9}{'cohort MB':>11}"
        )
        for scans in options.scans:
            table = folder / "part.csv"
            table.write_text("".join(lines[: scans + 1]))
            seconds, processor, peak = run("import", table, "--workspace", workspace)
            again, _, _ = run("import", table, "--workspace", workspace)
            stored = sum(path.stat().st_size for path in (workspace / "scans").iterdir())
            print(
                f"{scans:6}{seconds:8.1f}{1000 * seconds / scans:11.1f}{processor:8.1f}{again:9.1f}"
                f"{peak / MB:9.0f}{stored / MB:11.0f}",
                flush=True,
            )
            shutil.rmtree(workspace)


if __name__ == "__main__":
    main()
