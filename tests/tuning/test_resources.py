import pytest

from adtune.errors import InputError
from adtune.settings import Settings
from adtune.tasks import TASKS
from adtune.training.footprint import Footprint, estimate
from adtune.tuning.forecast import duration, forecast
from adtune.tuning.options import RunOptions
from adtune.tuning.resources import (
    GB,
    Node,
    Request,
    host_bytes,
    memory_for,
    places_for,
    request_for,
)
from adtune.tuning.space.files import load_space
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace

SMALL = Footprint(parameters=20_000, fold_bytes=GB // 10, epoch_flops=1, core_seconds=1, folds=5)
LARGE = Footprint(parameters=231_000_000, fold_bytes=3_700_000_000, epoch_flops=1, core_seconds=1, folds=5)
LAPTOP = [Node("a", cpus=8, gpus=0, memory=16 * GB)]
GPUS = [Node("head", 0, 0, 8 * GB), Node("a", 16, 2, 64 * GB)]


@pytest.mark.parametrize(
    ("footprint", "nodes", "options", "at_once", "expected"),
    [
        (SMALL, LAPTOP, RunOptions(), 10, Request(1)),
        (SMALL, LAPTOP, RunOptions(), 1, Request(8)),
        (SMALL, LAPTOP, RunOptions(cpus=4), 1, Request(4)),
        (SMALL, LAPTOP * 3, RunOptions(), 1, Request(8)),
        (LARGE, LAPTOP, RunOptions(), 10, Request(6)),
        (SMALL, LAPTOP, RunOptions(cpus_per_trial=3), 1, Request(3)),
        (SMALL, GPUS, RunOptions(), 10, Request(1, 0.25)),
        (SMALL, GPUS, RunOptions(), 2, Request(1, 1)),
        (LARGE, GPUS, RunOptions(), 10, Request(1, 1)),
        (SMALL, GPUS, RunOptions(gpus=0), 16, Request(1)),
        (SMALL, GPUS, RunOptions(gpus_per_trial=0), 16, Request(1)),
        (SMALL, GPUS[:1], RunOptions(gpus=4), 10, Request(1, 0.25)),  # for an autoscaler to meet
    ],
)
def test_requests(footprint, nodes, options, at_once, expected):
    assert request_for(footprint, GB // 2, nodes, options, at_once) == expected


def test_no_more_trials_run_than_the_nodes_hold_or_the_user_allows():
    limits = (RunOptions(), RunOptions(gpus=1), RunOptions(cpus=3))
    assert [places_for(Request(1, 0.25), GPUS, each) for each in limits] == [8, 4, 3]


def test_the_papers_largest_network_runs_fold_by_fold_even_on_a_large_machine():
    [params] = load_space("paper-3d", "ad_mci").grid(1)
    footprint = estimate(Settings.from_params(params), (79, 95, 69), 2, 180, 5)
    assert footprint.together_bytes > memory_for(Request(2), Node("a", 2, 0, 512 * GB))
    assert 7 * GB < host_bytes(footprint) < 10 * GB


@pytest.mark.parametrize(
    "options", [{"cpus": 0}, {"gpus": -1}, {"gpus_per_trial": 2}, {"cpus": 2, "cpus_per_trial": 3}]
)
def test_impossible_limits_are_refused(options):
    with pytest.raises(InputError, match=r"--[cg]pus"):
        RunOptions(**options)


def test_a_forecast_grows_with_the_work(imported_once):
    cohort = load_cohort(open_workspace(imported_once))

    def cost(trials, **params):
        return forecast(
            [Settings.from_params(params | {"depth": 3})], cohort, TASKS["ad_nc"], 5, trials=trials
        )

    assert cost(2, epochs=30).core_seconds == pytest.approx(6 * cost(1, epochs=10).core_seconds)
    assert cost(1, feature_maps=32).trial_bytes > cost(1, feature_maps=4).trial_bytes
    assert [duration(seconds) for seconds in (12, 600, 9000, 259200)] == [
        "12 s",
        "10 min",
        "2.5 h",
        "3.0 days",
    ]
