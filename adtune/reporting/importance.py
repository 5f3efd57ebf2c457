"""Which settings the trials' scores depend on: permutation importance in a random forest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adtune.keys import Value
from adtune.settings import KEYS
from adtune.workspace.searches.records import TrialRecord

MIN_TRIALS = 8
MAX_TRIALS = 500
_SHUFFLES = 5


@dataclass(frozen=True)
class Importance:
    """``shares`` add up to 1, largest first. ``explained`` is the forest's R² on trials it did not see."""

    shares: dict[str, float]
    explained: float


def varied_keys(trials: Sequence[TrialRecord]) -> list[str]:
    """The keys that differ among the trials that have them."""
    keys = dict.fromkeys([*KEYS, *(key for trial in trials for key in trial.params)])
    return [key for key in keys if len({trial.params[key] for trial in trials if key in trial.params}) > 1]


def importance_of(trials: Sequence[TrialRecord], *, seed: int) -> Importance | None:
    """None when there are too few trials, or neither settings nor scores differ.

    Pruned trials count with their last score: without them, the settings that do harm would be missing.
    """
    from sklearn.ensemble import RandomForestRegressor

    scored = [trial for trial in trials if trial.score is not None]
    chance = np.random.default_rng(seed)
    scored = [scored[index] for index in chance.permutation(len(scored))[:MAX_TRIALS]]
    keys, scores = varied_keys(scored), np.array([trial.score for trial in scored])
    if len(scored) < MIN_TRIALS or not keys or np.ptp(scores) == 0:
        return None

    columns = {key: _columns([trial.params.get(key) for trial in scored]) for key in keys}
    forest = RandomForestRegressor(64, max_features=0.5, oob_score=True, random_state=chance.integers(2**31))
    fitted = forest.fit(np.hstack(list(columns.values())), scores).predict(np.hstack(list(columns.values())))
    changes = {}
    for key in keys:
        shuffled = [
            np.hstack(list((columns | {key: chance.permutation(columns[key])}).values()))
            for _ in range(_SHUFFLES)
        ]
        changes[key] = np.mean((forest.predict(np.vstack(shuffled)) - np.tile(fitted, _SHUFFLES)) ** 2)
    total = sum(changes.values())
    shares = {key: float(changes[key] / total) for key in sorted(keys, key=lambda key: -changes[key])}
    return Importance(shares, float(forest.oob_score_))


def _columns(values: list[Value | None]) -> np.ndarray:
    """(trials, columns). A trial that lacks the key borrows another's value.

    Otherwise a Gaussian's sigma, by its mere presence, would take the credit that belongs to the filter.
    """
    given = [value for value in values if value is not None]
    filled = [given[index % len(given)] if value is None else value for index, value in enumerate(values)]
    if any(isinstance(value, str) for value in filled):
        return np.array([[value == option for option in dict.fromkeys(given)] for value in filled], float)
    # Ranks, because trees work in float32 and would merge tiny weight decays.
    return np.unique(filled, return_inverse=True)[1][:, None].astype(float)
