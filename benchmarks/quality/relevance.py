"""Whether relevance finds the phantom's planted regions, with trained and with random weights.

python -m benchmarks.quality.relevance [--voxel-size 4] [--per-class 60] [--effect 1]
"""

import argparse
import tempfile
from pathlib import Path

import nibabel

import adtune
from adtune.inference.relevance import mean_relevance
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger
from tests.support.planted_regions import concentration

NETWORK = {
    "filter": "none",
    "normalisation": "scalar",
    "feature_maps": 8,
    "depth": 4,
    "dropout": 0,
    "augmentation": "none",
}
TRAINING = {"trained": {"learning_rate": 1e-3, "epochs": 10}, "random": {"learning_rate": 1e-8, "epochs": 1}}


def main() -> None:
    from adtune.api.search import sharing_ray

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voxel-size", type=float, default=4)
    parser.add_argument("--per-class", type=int, default=60)
    parser.add_argument("--effect", type=float, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sharing_ray():
        counts = dict.fromkeys(("AD", "NC"), options.per_class)
        phantom = adtune.phantom(
            Path(scratch, "scans"), per_class=counts, effect=options.effect, voxel_size=options.voxel_size
        )
        adtune.import_cohort(phantom.table, voxel_size=options.voxel_size, workspace=Path(scratch, "work"))
        home = open_workspace(Path(scratch, "work"))
        regions = nibabel.load(phantom.regions).get_fdata()
        print("weights     AUC  concentration for AD and NC (1 is none)")
        for name, training in TRAINING.items():
            found = adtune.search(
                "ad_nc", space="quick", set=NETWORK | training, trials=1, name=name,
                tracking_uri="none", report=False, workspace=home.root,
            )  # fmt: skip
            ratios = concentration(mean_relevance(home, open_ledger(home, name)), regions)
            print(f"{name:8} {found.best.metrics['auc']:6.3f}", *(f"{ratio:5.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
