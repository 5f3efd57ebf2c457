"""The default search through Ray on this machine's GPUs, timed from the command's start to its end.

The cohort is a phantom of the papers' size, 293 subjects at 79x95x69. The search runs twice under two names:
the first also compiles the kernels. A third loses a worker, and must give the trial's score all the same.
The exit status is 1 if a trial fails, or if a trial that two searches share scores differently.
Options that are not listed here go to ``adtune search``.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import adtune
from adtune.workspace.searches.ledger import Ledger
from tests.support.ray_nodes import wait_until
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


def timed_search(workspace, task, name, options, *, limit):
    """Print the search's row, and give its trials."""
    options = [f"--name={name}", "--tracking-uri=none", *options]
    began = time.time()
    with gpu_samples() as samples, SearchProcess(workspace, *options, task=task) as search:
        search.folder = workspace / "searches" / name
        try:
            if name == "killed-worker":
                wait_until(lambda: len(search.trials()) >= 2 or search.process.poll() is not None, limit)
                kill_a_worker(search)
            search.process.wait(began + limit - time.time())
        except (TimeoutError, subprocess.TimeoutExpired):
            sys.exit(f"'{name}' had not ended after {limit:g} s:\n{search.output}")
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


def kill_a_worker(search):
    workers = search.workers()
    if not workers:
        sys.exit(f"There was no worker to kill:\n{search.output}")
    workers[0].kill()


def print_trials(name, trials):
    print(f"\nThe trials of '{name}', in seconds from the first one's start")
    print("trial  state     epochs  start  trained  batch  filter")
    first = min(trial.started for trial in trials)
    for trial in trials:
        print(
            f"{trial.number:5}  {trial.state:10}{trial.epochs:6}{trial.started - first:7.1f}"
            f"{trial.seconds:9.2f}{trial.params['batch_size']:7}  {trial.params['filter']}"
        )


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
    parser.add_argument("--limit", type=float, default=300, help="the seconds that a search may take")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = str(Path(folder, "kernels"))
        workspace = arguments.workspace
        if workspace is None:
            workspace = Path(folder, "workspace")
            adtune.import_cohort(adtune.phantom(Path(folder, "phantom")).table, workspace=workspace)
        print("search        seconds  before  trials  after  GPU busy  GPU GiB  epochs  trained")
        searches = {
            name: timed_search(workspace, arguments.task, name, options, limit=arguments.limit)
            for name in ("first", "second", "killed-worker")
        }
    print_trials("second", searches["second"])
    sys.exit("\n".join(faults(searches.values())) or 0)


if __name__ == "__main__":
    main()
