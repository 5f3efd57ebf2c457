"""A tiny study, run as a script by a released adtune. It prints what that release saw, as JSON.

It may use only what every release in test_releases.py has.
"""

import json
import math
import os
import shutil
import signal
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import adtune
from adtune.api.search import sharing_ray

SEARCH = {"task": "ad_nc", "set": {"epochs": 3}, "engine": "torch", "cpus": 1, "prune": False}
ENDED = 3


def interrupt_another_trial():
    """It leaves a checkpoint of its second epoch. The imports are the releases', not today's."""
    from adtune.tuning.listeners import Listener

    from adtune.tuning import conductor

    class Interruption(Listener):
        def epoch_ended(self, number, report):
            if report.epoch == 2:
                signal.raise_signal(signal.SIGINT)

    conductor.CHECKPOINT_SECONDS, conductor._CHECKPOINT_COST = 0, math.inf
    with suppress(KeyboardInterrupt):
        adtune.search(**SEARCH, trials=ENDED + 1, listeners=[Interruption()])


def study():
    scans = adtune.phantom("phantom", per_class=8, effect=4, voxel_size=10)
    new = adtune.phantom("new", per_class=1, effect=4, voxel_size=10, seed=1)
    adtune.import_cohort(scans.table)
    with sharing_ray():
        adtune.search(**SEARCH, trials=ENDED)
        test = adtune.evaluate()
        adtune.export("model")
        interrupt_another_trial()
        # Left alone, that trial ends as in this search.
        whole = adtune.search(**SEARCH, trials=ENDED + 1, name="whole", tracking_uri="none", report=False)
    shutil.rmtree(Path(os.environ["ADTUNE_WORKSPACE"], "searches", "whole"))
    seen = {
        "cohort": adtune.cohort(),
        "status": adtune.status(),
        "test": test,
        "whole": whole.trials[-1],
        "predictions": adtune.predict(new.table.parent / "scans"),
        "exported": adtune.predict(new.table.parent / "scans", model="model"),
    }
    return {"package": adtune.__file__} | {name: asdict(result) for name, result in seen.items()}


if __name__ == "__main__":
    print(json.dumps(study(), default=str))
