"""A search of a shipped space goes on from what it stored."""

import pytest

from adtune.tasks import TASKS
from adtune.tuning.search.continuing import continuing, new_record, space_to_search
from adtune.tuning.search.sampler import Sampler
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace


@pytest.mark.parametrize("repeated", [True, False])
@pytest.mark.parametrize(
    "overrides",
    [{}, {"batch_size": [4, 16]}, {"learning_rate": 0.001}, {"block": [{"standard": {"depth": [2, 3, 7]}}]}],
)
def test_it_proposes_the_same_trials_with_or_without_its_overrides(
    imported_once, tmp_path, overrides, repeated
):
    cohort, task = load_cohort(open_workspace(imported_once)), TASKS["ad_nc"]

    def proposals(given):
        space = space_to_search(tmp_path, "default", task, given, cohort.shape)
        record = new_record("first", cohort, task, space, metric="auc", seed=0, prune=True)
        with continuing(tmp_path, record, trials=None):
            sampler = Sampler(space, seed=0, trials=40)
            return [sampler.ask() for _ in range(8)]

    assert proposals(overrides) == proposals(overrides if repeated else {})
