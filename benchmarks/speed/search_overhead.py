"""What a default search costs beside training: its start, its end, idle cores, and memory in all.

The cohort is a phantom of the papers' size, 293 subjects at 79x95x69. Memory is the sum of PSS over every
process of the search, which counts shared pages once. Work that the driver, Ray and MLflow do while trials
train slows those trials, and shows only in the share of processor time. The defaults keep the run short; with
``--trials 0 --epochs 0`` it is the default search as it ships.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import joblib
import psutil

import adtune
from tests.support.search_process import SearchProcess


def proportional_bytes(processes) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def note_processor_seconds(processes, seconds: dict) -> None:
    """Each process's latest total, and whether it is a trial's worker."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if command := process.cmdline():
                seconds[process.pid] = sum(process.cpu_times()[:2]), command[0].startswith("ray::TrialActor")


def busy_seconds(trials, cores: int) -> float:
    """The time spent training, as seconds of the whole machine.

    Trials that run side by side share it, and one that runs alone has all of it.
    """
    moments = sorted(
        {moment for trial in trials for moment in (trial.started, trial.started + trial.seconds)}
    )
    busy = 0.0
    for start, end in pairwise(moments):
        running = sum(trial.started <= start < trial.started + trial.seconds for trial in trials)
        is_tail = start >= max(trial.started for trial in trials)
        busy += (end - start) * min(1, running if is_tail else running / cores)
    return busy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="ad_mci_nc")
    parser.add_argument("--space", default="default")
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument(
        "--workspace", type=Path, help="one with a cohort and no search of the task, to use instead"
    )
    options = parser.parse_args()
    arguments = [f"--space={options.space}"]
    arguments += [f"--trials={options.trials}"] if options.trials else []
    arguments += [f"--set=epochs={options.epochs}"] if options.epochs else []

    with tempfile.TemporaryDirectory() as folder:
        workspace = options.workspace or Path(folder, "workspace")
        if options.workspace is None:
            adtune.import_cohort(adtune.phantom(Path(folder, "phantom")).table, workspace=workspace)
        began, peak, processor = time.time(), 0, {}
        with SearchProcess(workspace, *arguments, task=options.task) as search:
            while search.process.poll() is None:
                family = list(search.family())
                peak = max(peak, proportional_bytes(family))
                note_processor_seconds(family, processor)
                with suppress(subprocess.TimeoutExpired):
                    search.process.wait(1)
            search.finish()
        ended, trials = time.time(), search.trials()
        subprocess.run(
            [sys.executable, "-m", "adtune", "status", f"--workspace={workspace}"],
            capture_output=True,
            check=True,
        )
        status_seconds = time.time() - ended

    used = [
        sum(seconds for seconds, trains in processor.values() if trains == side) for side in (False, True)
    ]
    filters = {trial.params.get("filter") for trial in trials}
    print(f"{len(trials)} trials, {sum(trial.epochs for trial in trials)} epochs, {len(filters)} filters")
    for name, value, unit in (
        ("the whole search", ended - began, "s"),
        ("until the first trial starts", min(trial.started for trial in trials) - began, "s"),
        ("after the last epoch", ended - max(trial.started + trial.seconds for trial in trials), "s"),
        ("outside training", 100 * (1 - busy_seconds(trials, joblib.cpu_count()) / (ended - began)), "%"),
        ("processor time outside workers", 100 * used[0] / sum(used), "%"),
        ("peak memory", peak / 1e9, "GB"),
        ("adtune status", status_seconds, "s"),
    ):
        print(f"{name:<30} {value:>8.2f} {unit}")


if __name__ == "__main__":
    main()
