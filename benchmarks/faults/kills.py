"""Kill one search again and again at random moments, and check that nothing is lost or doubled."""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from adtune.workspace.searches.ledger import Ledger
from tests.support.search_process import SearchProcess, logged_trials, small_workspace

KINDS = ("SIGKILL of the driver", "SIGTERM to all", "Ctrl-C", "a worker, then SIGKILL")


def kill(search: SearchProcess, kind: str, chance: random.Random) -> None:
    if kind.startswith("a worker"):
        for worker in search.workers()[:1]:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        time.sleep(chance.uniform(0, 1))
    if kind == "Ctrl-C":
        os.killpg(search.process.pid, signal.SIGINT)
    elif kind == "SIGTERM to all":  # As Slurm does at its time limit
        for member in search.family():
            with suppress(psutil.NoSuchProcess):
                member.terminate()
    else:
        search.process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, asked = random.Random(options.seed), 10 * options.kills
    arguments = (f"--trials={asked}", "--set=epochs=20")

    with tempfile.TemporaryDirectory() as folder:
        workspace = small_workspace(Path(folder))
        seen, changed, left, kinds = {}, 0, 0, Counter()
        for count in range(options.kills):
            with SearchProcess(workspace, *arguments) as search:
                if chance.random() < 0.25:
                    time.sleep(chance.uniform(0, 8))  # While Ray or the workers start
                else:
                    search.run_until(lambda before=seen: len(search.trials()) > len(before))
                    time.sleep(chance.uniform(0, 1))
                search.run_until(lambda: search.process.poll() is None)
                kill(search, KINDS[count % len(KINDS)], chance)
                kinds[KINDS[count % len(KINDS)]] += 1
                left += len(search.left_behind())
            now = {trial.number: trial for trial in search.trials()}
            changed += sum(now.get(number) != trial for number, trial in seen.items())
            seen = now
            print(f"kill {count + 1}: {len(seen)} trials have ended", file=sys.stderr)
        with SearchProcess(workspace, *arguments) as search:
            search.finish()
            left += len(search.left_behind())

        ledger = Ledger(search.folder)
        trials = ledger.trials()
        changed += sum(ledger.trial(number) != trial for number, trial in seen.items())
        checks = {
            f"trials numbered 1 to {asked}": [trial.number for trial in trials] == list(range(1, asked + 1)),
            "no settings tried twice": len({str(trial.params) for trial in trials}) == asked,
            "no trial failed": all(trial.state != "failed" for trial in trials),
            "no ended trial lost or changed": changed == 0,
            "MLflow has each once, with its state and curve": logged_trials(workspace)
            == [(trial.number, trial.state, trial.scores) for trial in trials],
            "the winner's weights load": bool(ledger.weights(ledger.winner().number)),
            "no process left behind": left == 0,
        }
    print(", ".join(f"{count} x {kind}" for kind, count in kinds.items()))
    for check, passed in checks.items():
        print(f"{check:<50} {'yes' if passed else 'NO'}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
