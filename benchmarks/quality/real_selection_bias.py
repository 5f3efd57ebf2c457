"""The corrected score of real searches on small phantoms, against what the winner does on new people.

    python -m benchmarks.quality.real_selection_bias [--searches 10] [--with-signal 10] [--trials 24]

Without signal the truth is 0.5. With signal it is measured on a large fresh phantom, both for a single
fold's network, which is what cross-validation scores, and for the ensemble that `evaluate` scores.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import adtune
from adtune.api.search import sharing_ray
from adtune.cohorts.phantom.generator import Phantom
from adtune.inference.model import Model, load_model
from adtune.metrics import score
from adtune.preprocessing.intensity import foreground, scale_intensity
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger

VOXEL_MM = 12
PER_CLASS = 50
FRESH_PER_CLASS = 500
SIGNAL = 0.6  # The ideal observer's AUC is then 0.86.
COLUMNS = ("naive", "corrected", "low", "high", "one fold", "ensemble", "error", "covered", "> chance")


def fresh_aucs(model: Model, phantom: Phantom) -> tuple[float, float]:
    """The mean AUC of the fold networks, and that of their ensemble."""
    people = phantom.subjects(dict.fromkeys(model.classes, FRESH_PER_CLASS))
    labels = np.array([model.classes.index(person.diagnosis) for person in people])
    region = model.preparation.region
    scans = [
        model.filtered(scale_intensity(scan, foreground(scan) if region is None else region))
        for scan in map(phantom.scan, people)
    ]
    folds = model.ensemble.probabilities(np.array(scans))
    return np.mean([score("auc", labels, fold) for fold in folds]), score("auc", labels, folds.mean(axis=0))


def one_search(folder: Path, effect: float, seed: int, trials: int) -> list[float]:
    """A figure for each of ``COLUMNS``."""
    counts = dict.fromkeys(("AD", "NC"), PER_CLASS)
    scans = adtune.phantom(folder / "scans", per_class=counts, effect=effect, seed=seed, voxel_size=VOXEL_MM)
    adtune.import_cohort(scans.table, test_fraction=0, workspace=folder / "work")
    home = open_workspace(folder / "work")
    found = adtune.search(
        "ad_nc", set={"depth": [2, 3], "batch_size": [8, 16]}, trials=trials, seed=seed,
        tracking_uri="none", report=False, workspace=home.root,
    )  # fmt: skip
    truth = (0.5, 0.5)
    if effect:
        truth = fresh_aucs(load_model(home, open_ledger(home)), Phantom(effect, seed + 1000, VOXEL_MM))
    corrected = found.corrected
    return [
        found.best.metrics["auc"],
        corrected.auc,
        corrected.auc_low,
        corrected.auc_high,
        *truth,
        corrected.auc - truth[0],
        corrected.auc_low <= truth[0] <= corrected.auc_high,
        found.baselines[0].outcome == "better",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=10)
    parser.add_argument("--with-signal", type=int, default=10)
    parser.add_argument("--trials", type=int, default=24)
    options = parser.parse_args()
    with sharing_ray():
        for effect, searches in ((0, options.searches), (SIGNAL, options.with_signal)):
            print(f"effect {effect:<4}", *(f"{column:>9}" for column in COLUMNS))
            rows = []
            for seed in range(searches):
                with tempfile.TemporaryDirectory() as folder:
                    rows.append(one_search(Path(folder), effect, seed, options.trials))
                _show(f"seed {seed}", rows[-1])
            if searches > 1:
                _show("mean", np.mean(rows, axis=0))
                _show("std. error", np.std(rows, axis=0, ddof=1) / np.sqrt(searches))


def _show(title: str, figures: list[float]) -> None:
    print(f"{title:11}", *(f"{figure:9.3f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
