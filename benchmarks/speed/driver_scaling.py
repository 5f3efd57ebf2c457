"""How busy the driver keeps many simulated GPUs, and what a report and a trial cost it.

The sampler, ledger, Tune and Ray are real. The trials are stand-ins that sleep through ten epochs.
Pruning is off, so that every trial takes its ten seconds.
"""

import argparse
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import ray

from adtune.tasks import TASKS
from adtune.tuning.options import RunOptions
from adtune.tuning.ray.actor import TrialActor
from adtune.tuning.ray.dispatcher import Dispatcher
from adtune.tuning.ray.internals import loopback_only
from adtune.tuning.ray.object_store import ObjectStore, Scans
from adtune.tuning.ray.shared_runtime import current_runtime, sharing_ray
from adtune.tuning.ray.tuner import run_trials
from adtune.tuning.search.controller import Controller
from adtune.tuning.search.listeners import EpochReport, Listener
from adtune.tuning.search.messages import EpochResult, Objective
from adtune.tuning.space.files import load_space
from adtune.workspace.searches.ledger import write_ledger
from adtune.workspace.searches.records import SearchRecord
from tests.support.ray_nodes import cluster

SUBJECTS = 180
EPOCHS = 10
TRIAL_SECONDS = 10
WINDOW = 100


class StandIn(TrialActor):
    trial_seconds = TRIAL_SECONDS

    def load(self):
        return True

    def new_run(self, *inputs):
        return SleepingRun(self.config, self.trial_seconds / EPOCHS)


class SleepingRun:
    def __init__(self, params, epoch_seconds):
        self._epoch, self._seconds = 0, epoch_seconds
        self._quality = 0.9 - 0.1 * abs(np.log10(params["learning_rate"]) + 3)
        self._random = np.random.default_rng()
        self.trainer = SimpleNamespace(
            close=lambda: None, weights=lambda: {"weights": np.zeros(100_000, np.float32)}
        )

    def advance(self):
        time.sleep(self._seconds)
        self._epoch += 1
        score = self._quality + self._random.normal(0, 0.02)
        report = EpochReport(
            epoch=self._epoch,
            epochs=EPOCHS,
            score=score,
            loss=0.5,
            learning_rate=0.001,
            scan_steps=720,
            seconds=self._seconds,
        )
        return EpochResult(
            report=report, predictions=self._random.random((SUBJECTS, 2)), fold_scores=[score] * 5
        )


class Meter(Listener):
    """The clock, the driver's CPU time and the seconds trained, at the end of each trial."""

    def __init__(self):
        self.trained = 0.0
        self.marks = []
        self.started = 0
        self.most_at_once = 0
        self.filled = 0  # How many trials had ended when the last slot came up

    def trial_started(self, number, params):
        self.started += 1
        if self.started - len(self.marks) > self.most_at_once:
            self.most_at_once, self.filled = self.started - len(self.marks), len(self.marks)

    def epoch_ended(self, number, report):
        self.trained += report.seconds

    def trial_ended(self, record):
        self.marks.append((time.monotonic(), time.thread_time(), self.trained))


def search(folder: Path, options: RunOptions, trials: int) -> Meter:
    labels, folds = np.arange(SUBJECTS) % 2, np.arange(SUBJECTS) % 5
    record = SearchRecord(
        name="scaling", id="scaling", task=TASKS["ad_nc"], space="default", metric="auc", seed=0, cohort="",
        subjects=[str(each) for each in range(SUBJECTS)], labels=labels.tolist(), folds=folds.tolist(),
        trials=trials, started=time.time(), prune=False, synthetic=True,
    )  # fmt: skip
    objective = Objective(
        id="scaling", metric="auc", seed=0, classes=2,
        labels=labels, folds=folds, scan_subjects=np.arange(SUBJECTS),
    )  # fmt: skip
    meter = Meter()
    controller = Controller(write_ledger(folder, record), load_space("default", "ad_nc"), [meter])
    scans = Scans(SUBJECTS, (32, 32, 32), lambda index: np.zeros((32, 32, 32), np.float32))
    with sharing_ray(), closing(ObjectStore(objective, scans, {}, 1)) as store:
        runtime = current_runtime(options, scans.bytes)
        store.open(ray.put)
        run_trials(Dispatcher(controller, store, options, embedded=False), runtime.scratch, actor=StandIn)
    return meter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument(
        "--trials", type=int, default=2000, help="measured; one more round keeps the slots full"
    )
    parser.add_argument(
        "--seconds", type=float, default=TRIAL_SECONDS, help="shorter trials stand for more slots"
    )
    options = parser.parse_args()
    StandIn.trial_seconds = options.seconds
    with cluster() as nodes, loopback_only(), tempfile.TemporaryDirectory() as folder:
        nodes.start_head(cpus=options.slots, gpus=options.slots)
        os.environ.update(nodes.environment)
        on_cluster = RunOptions(address=nodes.address, gpus_per_trial=1)
        meter = search(Path(folder), on_cluster, options.trials + options.slots)

    marks = np.array(meter.marks[: options.trials])
    window = min(WINDOW, options.trials // 3)
    print(f"{options.slots} slots, trials of {options.seconds:g} s with {EPOCHS} reports")
    print(f"{meter.most_at_once} ran at once, from when {meter.filled} had ended")
    print(f"{'trials':>14} {'slots busy':>11} {'driver ms/trial':>16} {'limit for 10 s trials':>22}")
    # Starting the workers takes a small machine a while, which is not the driver's doing.
    start = min(max(window, meter.filled + options.slots), len(marks) - window)
    for first, last in ((start, start + window), (len(marks) - window, len(marks)), (start, len(marks))):
        seconds, cpu, trained = marks[last - 1] - marks[first - 1]
        cost = cpu / (trained / options.seconds)
        busy = trained / seconds / options.slots
        most = 0.9 * TRIAL_SECONDS / cost  # The driver's one thread is then 90% busy.
        print(f"{first:>6} to {last:>4} {busy:>11.1%} {1000 * cost:>16.1f} {most:>16.0f} slots")


if __name__ == "__main__":
    main()
