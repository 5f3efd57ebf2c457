import pickle
from contextlib import closing

import numpy as np
import pytest

from adtune.preprocessing.filters import apply_filter
from adtune.settings import Architecture, Filter
from adtune.tuning.ray import object_store as storing
from adtune.tuning.ray.object_store import ObjectStore, Scans, fetch_pretrained
from adtune.tuning.search.messages import Objective

VOLUMES = np.random.default_rng(0).random((3, 5, 6, 7), np.float32)
PROBLEM = Objective(
    id="", metric="auc", seed=0, classes=2,
    labels=np.arange(3) % 2, folds=np.arange(3), scan_subjects=np.arange(3),
)  # fmt: skip


def test_each_setting_is_filtered_once_and_the_least_recent_is_forgotten(monkeypatch):
    monkeypatch.setattr(storing, "KEPT_BYTES", 2 * VOLUMES.nbytes)
    reads = []

    def read(index):
        reads.append(index)
        return VOLUMES[index]

    with closing(ObjectStore(PROBLEM, Scans(3, (5, 6, 7), read), {}, 2)) as store:
        store.open(lambda cohort: cohort)
        passes = []
        for name in ("box", "none", "box", "median", "box", "none"):
            cohort = store.cohort(Filter(filter=name)).result()
            np.testing.assert_array_equal(cohort.scans[2], apply_filter(VOLUMES[2], Filter(filter=name)))
            assert "statistics" in vars(pickle.loads(pickle.dumps(cohort))), "Workers would fit them again."
            passes.append(len(reads) // 3)
    assert passes == [1, 2, 2, 3, 3, 4]


def test_a_backbone_is_fetched_once_and_only_for_transfer_models(monkeypatch):
    fetched = []
    monkeypatch.setattr("adtune.models.backbone.fetch_backbone", lambda each: fetched.append(each.backbone))
    transfers = [Architecture(model="transfer", backbone="resnet18", dropout=rate) for rate in (0, 0.5)]
    fetch_pretrained([Architecture(), *transfers])
    assert fetched == ["resnet18"]


@pytest.mark.parametrize(("room", "passes"), [(3, 3), (2, 1)])
def test_filters_are_applied_ahead_only_if_all_can_be_kept(monkeypatch, room, passes):
    monkeypatch.setattr(storing, "KEPT_BYTES", room * VOLUMES.nbytes)
    made = []
    with closing(ObjectStore(PROBLEM, Scans(3, (5, 6, 7), VOLUMES.__getitem__), {}, 2)) as store:
        store.open(made.append)
        store.cohort(Filter())
        store.prefetch([Filter(filter=name) for name in ("none", "box", "median", "box")])
        store.cohort(Filter(filter="gaussian")).result()  # Those before it are done by then.
    assert len(made) == passes + 1
