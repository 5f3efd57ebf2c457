"""How much sooner adtune has a model as good as a peer's winner. Mostly a replay, not a live search.

A stock search takes many hours, and one search is noisy. So this measures each system's cost for a
scan-step at full size on one core, and its cost outside training in a short live search on a coarse grid.
With those costs it replays searches over the recorded curves in ``benchmarks/quality/curves/judging``.
All three draw the same random trials. adtune's own first trials are left out, so it gains nothing from them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np

import adtune
from adtune.settings import Settings
from adtune.training.trainer import Trainer
from adtune.tuning.search.pruning import DEFAULT_RULE, PruningRule
from adtune.tuning.space.files import load_space
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger
from benchmarks.quality.replays import drawn, never, pruned_by, recordings, replay
from benchmarks.speed.cpu_step import PAPERS, TUNED, milliseconds, second_epoch_seconds
from benchmarks.speed.peer_search import epochs_of
from tests.support.volumes import generated

SPACE = load_space("default", "mci_nc", {})
SCAN_STEPS = 160 * 4  # In an epoch of the recorded trials
TOLERANCE = 0.01
REPLAYS = 500
STOPS = {
    "stock": never,
    "expert": pruned_by(PruningRule(rungs=(1 / 12, 3 / 12, 9 / 12), keep=1 / 3, peers=1)),  # ASHA's rungs
    "adtune": pruned_by(DEFAULT_RULE),
}


def step_seconds(system, params):
    settings, data = Settings.from_params(params | {"batch_size": 4, "epochs": 2}), generated(10, PAPERS)
    if system == "adtune":
        epochs = Trainer(data, settings, seed=0).epochs()
    else:
        epochs = epochs_of(settings, data, tuned=system == "expert")
    return second_epoch_seconds(epochs, data)


def step_costs(system):
    """Seconds a scan-step for each width, and what each kind of augmentation adds."""

    def measure(**params):
        return milliseconds(TUNED if system == "expert" else {}, step_seconds, system, params) / 1000

    widths = {maps: measure(feature_maps=maps) for maps in SPACE.dimensions["feature_maps"]}
    least = min(widths)
    added = {
        kind: max(0, measure(feature_maps=least, augmentation=kind) - widths[least])
        for kind in ("zoom", "rotation")
    }
    return widths, added | {"shift": added["zoom"]}


def live_search(system, workspace, trials):
    """The seconds that it took, and each trial's seconds of training."""
    out = workspace / f"{system}.json"
    command = ["benchmarks.speed.peer_search", system, workspace, out]
    if system == "adtune":
        command = ["adtune", "search", "--workspace", workspace]
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", *command, "--task=ad_nc", f"--trials={trials}"],
        env=os.environ | (TUNED if system == "expert" else {}),
        capture_output=True,
        check=True,
    )
    elapsed = time.perf_counter() - start
    if system == "adtune":
        return elapsed, [trial.seconds for trial in open_ledger(open_workspace(workspace)).trials()]
    return elapsed, [seconds for _, seconds in json.loads(out.read_text("utf-8"))]


def mean_progress(trials, system, costs, overhead):
    """Core-seconds, and the mean over the replays of the winner's fresh AUC by then. Ends with the search."""
    widths, added = costs
    runs = []
    for seed in range(REPLAYS):
        steps = replay(drawn(trials, SPACE.trials, seed), STOPS[system])
        step_cost = [
            widths[each.params["feature_maps"]] + added.get(each.params["augmentation"], 0) for each in steps
        ]
        seconds = np.array([each.epochs for each in steps]) * SCAN_STEPS * step_cost + overhead
        runs.append((np.cumsum(seconds), np.array([0.5, *(each.quality for each in steps)])))
    whole = np.mean([ends[-1] for ends, _ in runs])
    moments = np.geomspace(1, max(ends[-1] for ends, _ in runs), 2000)
    qualities = np.mean([best[np.searchsorted(ends, moments, side="right")] for ends, best in runs], axis=0)
    return moments, qualities, whole


def time_to(target, progress):
    moments, qualities, _ = progress
    reached = qualities >= target - TOLERANCE
    return moments[reached.argmax()] if reached.any() else np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--live-trials", type=int, default=6)
    count = parser.parse_args().live_trials
    costs, overheads = {}, {}
    print("System  ms a scan-step by maps    Live search  Core-seconds a trial outside training")
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder, "workspace")
        adtune.import_cohort(
            adtune.phantom(Path(folder, "scans"), per_class=15, voxel_size=4).table, workspace=workspace
        )
        for system in STOPS:
            costs[system] = step_costs(system)
            elapsed, training = live_search(system, workspace, count)
            overheads[system] = max(0, elapsed * joblib.cpu_count() - sum(training)) / count
            steps = " ".join(f"{maps}: {1000 * seconds:5.1f}" for maps, seconds in costs[system][0].items())
            print(f"{system:7} {steps} {elapsed:9.0f} s {overheads[system]:8.1f}", flush=True)

    print("\nTimes less than the peer. A: whole search against whole search. B: adtune's time to the peer's")
    print("winner, against the peer's whole search. C: the same, against the peer's own time to that level.")
    print(f"{'Cohort':16} {'Peer':7} {'Its AUC':>7} {'Ours':>6} {'A':>7} {'B':>7} {'C':>7}")
    phantoms = {name: trials for name, trials in recordings("judging").items() if trials[0]["fresh"]}
    for name, trials in phantoms.items():
        progress = {
            system: mean_progress(trials, system, costs[system], overheads[system]) for system in STOPS
        }
        ours = progress["adtune"]
        for peer in ("stock", "expert"):
            target, whole = progress[peer][1][-1], progress[peer][2]
            needed = time_to(target, ours)
            ratios = whole / ours[2], whole / needed, time_to(target, progress[peer]) / needed
            print(
                f"{name:16} {peer:7} {target:7.3f} {ours[1][-1]:6.3f}", *(f"{each:6.1f}x" for each in ratios)
            )


if __name__ == "__main__":
    main()
