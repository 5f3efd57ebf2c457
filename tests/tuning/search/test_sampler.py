import logging

import numpy as np
import optuna
import pytest

from adtune.errors import InputError
from adtune.tuning.search.sampler import Sampler
from adtune.tuning.space.syntax import overridden, parse_space
from adtune.workspace.searches.records import TrialRecord

SPACE = {
    "dropout": {"low": 0, "high": 0.9},
    "model": [{"cnn3d": {"depth": [2, 3]}}, {"cnn2d": {"depth": {"low": 4, "high": 8}}}],
}


def sampler_of(content, trials=60, seed=0, sampler=None):
    return Sampler(parse_space(content, "ad_nc"), seed=seed, trials=trials, sampler=sampler)


def run(sampler, count, score=lambda params: 0.5, first=1):
    records = []
    for number in range(first, first + count):
        params = sampler.ask()
        value = score(params)
        state = "failed" if value is None else "complete"
        records.append(TrialRecord(number=number, state=state, params=params, epochs=1, score=value))
        sampler.tell(records[-1])
    return records


def test_a_grid_gives_each_point_once_and_then_nothing():
    sampler = sampler_of(
        {"depth": [2, 3], "filter": ["none", "box"], "first_trials": [{"depth": 3, "filter": "box"}]}
    )
    points = [(record.params["filter"], record.params["depth"]) for record in run(sampler, 4)]
    assert points[0] == ("box", 3)
    assert sorted(points) == [("box", 2), ("box", 3), ("none", 2), ("none", 3)]
    assert sampler.ask() is None


def test_tpe_repeats_nothing_even_when_the_space_runs_out():
    sampler = sampler_of({"feature_maps": {"low": 1, "high": 20}}, trials=5)
    records = run(sampler, 20, lambda params: params["feature_maps"] / 20)
    assert sorted(record.params["feature_maps"] for record in records) == list(range(1, 21))
    assert sampler.ask() is None


def test_first_trials_come_first_if_they_lie_in_the_space():
    firsts = [
        {"model": "cnn3d", "depth": 7},
        {"model": "cnn2d", "depth": 7},
        {"epochs": 3},
        {"dropout": 0.25},
    ]
    first, second = (record.params for record in run(sampler_of(SPACE | {"first_trials": firsts}), 2))
    assert first == {"model": "cnn2d", "depth": 7, "dropout": 0}
    assert (second["model"], second["dropout"]) == ("cnn3d", 0.25)


def test_set_applies_to_first_trials_too():
    space = parse_space(SPACE | {"epochs": 9, "first_trials": [{"dropout": 0.25, "epochs": 9}]}, "ad_nc")
    params = Sampler(overridden(space, {"epochs": 2}), seed=0, trials=9).ask()
    assert (params["dropout"], params["epochs"]) == (0.25, 2)


def test_tpe_closes_in_on_the_best_settings():
    def score(params):
        return 0.3 * (params["model"] == "cnn2d") - abs(params["dropout"] - 0.3)

    scores = [[record.score for record in run(sampler_of(SPACE, seed=seed), 40, score)] for seed in range(3)]
    assert np.mean(np.array(scores)[:, 25:]) > np.mean(np.array(scores)[:, :8]) + 0.2


def test_tpe_learns_to_avoid_what_fails():
    def score(params):
        return None if params["dropout"] > 0.3 else 1 - abs(params["dropout"] - 0.15)

    late = [record for seed in range(3) for record in run(sampler_of(SPACE, seed=seed), 50, score)[20:]]
    assert np.mean([record.state == "failed" for record in late]) < 1 / 3  # Chance fails two in three.


def test_a_rebuilt_sampler_goes_on_as_the_first_would_have():
    def score(params):
        return params["dropout"]

    whole = run(sampler_of(SPACE), 16, score)
    rebuilt = sampler_of(SPACE)
    for record in whole[:11]:
        rebuilt.tell(record)
    assert run(rebuilt, 5, score, first=12) == whole[11:]
    assert run(sampler_of(SPACE, seed=1), 1)[0].params != whole[0].params


def test_tpe_ranks_pruned_trials_by_their_share_of_epochs():
    """Long trials are stopped at the first rung, after more epochs than short ones that reach the last."""

    def proposals(seed):
        sampler = sampler_of({"epochs": [4, 100], "dropout": {"low": 0, "high": 0.9}}, seed=seed)
        for number in range(40):
            params = sampler.ask()
            epochs = 2 if params["epochs"] == 4 else 10
            sampler.tell(TrialRecord(number=number, state="pruned", params=params, epochs=epochs, score=0.6))
            yield params["epochs"]

    assert np.mean([np.array([*proposals(seed)])[10:] == 4 for seed in range(3)]) > 0.6


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("kind", ["RandomSampler", "TPESampler", "QMCSampler", "NSGAIISampler", "GPSampler"])
def test_any_optuna_sampler_proposes_and_is_told_each_score(kind):
    told = []

    class Watched(getattr(optuna.samplers, kind)):
        def after_trial(self, study, trial, state, values):
            told.append((trial.params["dropout"], values))
            super().after_trial(study, trial, state, values)

    records = run(sampler_of(SPACE, sampler=Watched(seed=0)), 12, lambda params: params["dropout"])
    scored = [(dropout, *values) for dropout, values in told if values]
    np.testing.assert_allclose(scored, [(record.score, record.score) for record in records], rtol=1e-3)


def test_a_seeded_sampler_of_the_users_goes_on_where_it_was():
    whole = run(sampler_of(SPACE, sampler=optuna.samplers.RandomSampler(0)), 9)
    rebuilt = sampler_of(SPACE, sampler=optuna.samplers.RandomSampler(0))
    for record in whole[:5]:
        rebuilt.tell(record)
    assert run(rebuilt, 4, first=6) == whole[5:]


def test_a_sampler_that_has_tried_everything_ends_the_search():
    grid = optuna.samplers.GridSampler({"dropout": [0.1, 0.2, 0.3]})
    sampler = sampler_of({"dropout": {"low": 0, "high": 0.9}}, sampler=grid)
    assert sorted(record.params["dropout"] for record in run(sampler, 3)) == [0.1, 0.2, 0.3]
    assert sampler.ask() is None


def test_optunas_logging_is_left_as_it_was():
    before = logging.getLogger("optuna").level
    run(sampler_of(SPACE), 10)
    assert logging.getLogger("optuna").level == before < logging.ERROR


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fixed", [{"epochs": 5}, {"dropout": 0.7}])
def test_a_value_outside_the_space_is_refused(fixed):
    outside = optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler(0))
    sampler = sampler_of(
        {"epochs": {"low": 2, "high": 4}, "dropout": {"low": 0, "high": 0.5}}, sampler=outside
    )
    with pytest.raises(InputError, match=f"proposed {next(iter(fixed))}="):
        sampler.ask()
