"""What each filter, model family and augmentation costs for one scan of 79x95x69, on one core.

A training figure is the second epoch of a small cohort, scoring included, divided by its scan-steps. A 2D
model's scan-step covers all the slices that it takes of a scan. Both costs grow in step with the cohort.
"""

from functools import partial

from adtune.preprocessing.filters import apply_filter
from adtune.settings import KEYS, Filter, Settings
from adtune.training.data.statistics import statistics_of
from adtune.training.trainer import Trainer
from benchmarks.speed.cpu_step import PAPERS, milliseconds, second_epoch_seconds, shortest
from tests.support.gpu_paths import untrained_backbone
from tests.support.volumes import generated

SLICES = {"slice_start": 0.2, "slice_stop": 0.8, "slice_step": 2, "batch_size": 16}
CHANGES = {
    "the papers' network": {},
    "emphasis": {"emphasis": 2},
    **{kind: {"augmentation": kind} for kind in KEYS["augmentation"].options[1:]},
    **{f"{norm} norm": {"block_norm": norm} for norm in KEYS["block_norm"].options[1:]},
    **{block: {"block": block} for block in ("residual", "blur_fixed", "blur_learned")},
    "stride1": {"block": "stride1", "pooling": "average"},
    "2D": {"model": "cnn2d", **SLICES},
    "2D, zoom": {"model": "cnn2d", "augmentation": "zoom", **SLICES},
    "2D, blur_fixed": {"model": "cnn2d", "block": "blur_fixed", **SLICES},
    "ResNet-18, frozen": {"model": "transfer", "backbone": "resnet18", **SLICES},
    "ResNet-18, last stage": {"model": "transfer", "backbone": "resnet18", "trained_stages": 1, **SLICES},
}


def step_seconds(changes):
    settings, data = Settings.from_params(changes | {"epochs": 2}), generated(10, PAPERS)
    epochs = Trainer(data, settings, seed=0, backbone=untrained_backbone(settings)).epochs()
    return second_epoch_seconds(epochs, data)


def main():
    data = generated(160, PAPERS)
    print("Once for each filter of a search: ms a scan")
    for name in KEYS["filter"].options[1:]:
        print(f"{name:24} {1000 * shortest(partial(apply_filter, data.scans[0], Filter(filter=name))):7.1f}")
    statistics = shortest(partial(statistics_of, data.scans, data.labels, data.folds))
    print(f"{'the folds statistics':24} {1000 * statistics / len(data.scans):7.1f}")

    print("\nTraining: ms a scan-step, and against the first row")
    times = []
    for title, changes in CHANGES.items():
        times.append(milliseconds({}, step_seconds, changes))
        print(f"{title:24} {times[-1]:7.1f} {times[-1] / times[0]:6.2f}x", flush=True)


if __name__ == "__main__":
    main()
