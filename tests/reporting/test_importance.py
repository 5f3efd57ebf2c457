import random

import pytest

from adtune.reporting.importance import MIN_TRIALS, importance_of
from adtune.workspace.searches.records import TrialRecord


def trials_scored_by(score, count=60, seed=0):
    chance = random.Random(seed)
    trials = []
    for number in range(1, count + 1):
        params = {
            "model": "cnn3d",
            "filter": chance.choice(["none", "box", "gaussian"]),
            "depth": chance.randint(2, 5),
            "weight_decay": 10 ** chance.uniform(-12, -8),
        }
        if params["filter"] == "gaussian":
            params["sigma"] = chance.random()
        value = score(params) + chance.gauss(0, 0.01)
        trials.append(TrialRecord(number=number, state="complete", params=params, epochs=1, score=value))
    return trials


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("key", "score"),
    [
        ("depth", lambda params: 0.05 * params["depth"]),
        ("weight_decay", lambda params: 0.2 * (params["weight_decay"] > 1e-10)),
        ("filter", lambda params: 0.2 * (params["filter"] == "gaussian")),
    ],
)
def test_the_key_that_sets_the_score_gets_nearly_all_the_credit(key, score, seed):
    importance = importance_of(trials_scored_by(score, seed=seed), seed=seed)
    assert importance.shares[key] > 0.85
    assert importance.explained > 0.5
    assert "model" not in importance.shares


def test_scores_that_are_noise_are_not_claimed_to_be_explained():
    assert importance_of(trials_scored_by(lambda params: 0.5), seed=0).explained < 0.2


def test_too_few_trials_give_no_importance():
    assert importance_of(trials_scored_by(lambda params: params["depth"], MIN_TRIALS - 1), seed=0) is None
