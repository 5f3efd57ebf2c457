"""The same search on a phantom, and on that phantom after it was scattered into native space and imported."""

import argparse
import tempfile
from pathlib import Path

import adtune
from tests.support.downloads import native_grid, scatter

NETWORK = {
    "filter": "none",
    "feature_maps": 6,
    "depth": 3,
    "dropout": 0,
    "augmentation": "flip",
    "learning_rate": 0.001,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-class", type=int, default=60)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--voxel-size", type=float, default=4, help="of the imported cohorts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        original = adtune.phantom(
            folder / "mni", per_class=dict.fromkeys(("AD", "NC"), options.per_class)
        ).table
        tables = {"original": original, "scattered": scatter(original, folder / "native", native_grid())}
        print(f"{'synthetic cohort':18}{'alignment':11}{'subjects':>9}{'CNN AUC':>9}{'linear AUC':>12}")
        for name, table in tables.items():
            workspace = folder / name
            cohort = adtune.import_cohort(
                table, voxel_size=options.voxel_size, test_fraction=0, workspace=workspace
            )
            settings = NETWORK | {"epochs": options.epochs}
            found = adtune.search(
                "ad_nc", space="quick", set=settings, trials=1, report=False, workspace=workspace
            )
            linear = next(baseline for baseline in found.baselines if baseline.name == "voxels")
            print(
                f"{name:18}{cohort.alignment:11}{cohort.subjects:9}"
                f"{found.best.metrics['auc']:9.3f}{linear.scores.auc.value:12.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
