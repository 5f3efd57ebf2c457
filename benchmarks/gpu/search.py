"""The default search through Ray on this machine's GPUs, timed from the command's start to its end.

The cohort is a phantom of the papers' size, 293 subjects at 79x95x69. The search runs twice under two names:
the first also compiles the kernels. A third loses a worker, and must give the trial's score all the same.
The exit status is 1 if a trial fails, or if a trial that two searches share scores differently.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import adtune
from adtune.workspace.searches.ledger import Ledger
from tests.support.search_process import SearchProcess


@contextmanager
def gpu_samples():
    """Gives a list, which after the block holds (percent busy, MiB used) for every 0.2 s."""
    query = ["--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits", "--loop-ms=200"]
    samples = []
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(["nvidia-smi", *query], stdout=log) as sampler:
        try:
            yield samples
        finally:
            sampler.terminate()
        log.seek(0)
        samples += [tuple(map(float, line.split(","))) for line in log if line.endswith("\n")]


def timed_search(workspace, task, name, options, *, kill_a_worker=False):
    """Print the search's row, and give its trials."""
    options = [f"--name={name}", "--tracking-uri=none", *options]
    began = time.time()
    with gpu_samples() as samples, SearchProcess(workspace, *options, task=task) as search:
        search.folder = workspace / "searches" / name
        if kill_a_worker:
            search.run_until(lambda: len(search.trials()) >= 2)
            search.workers()[0].kill()
        search.finish()
        ended = time.time()
    trials = Ledger(search.folder).trials()
    first = min(trial.started for trial in trials)
    last = max(trial.started + trial.seconds for trial in trials)
    busy, memory = zip(*samples, strict=True)
    print(
        f"{name:14}{ended - began:7.1f}{first - began:8.1f}{last - first:8.1f}{ended - last:7.1f}"
        f"{fmean(busy):9.0f}%{max(memory) / 1024:9.1f}{sum(trial.epochs for trial in trials):8}"
        f"{sum(trial.seconds for trial in trials):9.1f}",
        flush=True,
    )
    return trials


def faults(searches):
    scores = {}
    for trial in (trial for trials in searches for trial in trials):
        if trial.state == "failed":
            yield f"Trial {trial.number} failed: {trial.reason}"
        elif trial.state == "complete" and scores.setdefault(str(trial.params), trial.scores) != trial.scores:
            yield f"Trial {trial.number} scored differently in two searches."


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--task", default="ad_mci_nc")
    parser.add_argument("--workspace", type=Path, help="one that holds a cohort, in place of the phantom")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace = arguments.workspace
        if workspace is None:
            workspace = Path(folder, "workspace")
            adtune.import_cohort(adtune.phantom(Path(folder, "phantom")).table, workspace=workspace)
        print("search        seconds  before  trials  after  GPU busy  GPU GiB  epochs  trained")
        searches = [
            timed_search(workspace, arguments.task, name, options, kill_a_worker=name == "killed-worker")
            for name in ("first", "second", "killed-worker")
        ]
    sys.exit("\n".join(faults(searches)) or 0)


if __name__ == "__main__":
    main()
