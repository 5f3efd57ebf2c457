"""A whole search in a fraction of a second: adtune's sampler and pruning rule, on linear models.

Each feature of a subject has a place in the search space, and a trial reads those near its settings. So
similar settings make similar errors, and TPE can find the settings that suit one cohort by luck.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from adtune.metrics import score
from adtune.tasks import FOLDS
from adtune.tuning.pruning import Curve, should_prune
from adtune.tuning.sampler import Sampler
from adtune.tuning.space_syntax import parse_space
from adtune.workspace.ledger_records import Params, TrialRecord, leading_trial

RANGES = {"dropout": 0.5, "label_smoothing": 0.5, "weight_decay": 0.5}  # each from zero
FEATURES = 200
EPOCHS = 10
FRESH_SUBJECTS = 2000


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """
    reach: how far from its settings a trial reads, as a share of each range.
    effect: the distance between the classes, in standard deviations.
    rate: the learning rate. At 0 the models stay random, so no subject's label touches another's error.
    """

    subjects: int = 160
    trials: int = 60
    reach: float = 0.3
    effect: float = 0.0
    rate: float = 2.0
    adaptive: bool = True  # TPE, or else random settings


@dataclass(frozen=True)
class SimulatedSearch:
    labels: np.ndarray  # (S,)
    records: list[TrialRecord]
    predictions: list[np.ndarray]  # each trial's last, (S, 2)
    fresh: tuple[float, float]  # AUC and balanced accuracy of the winner's fold models on new subjects


def simulate(scenario: Scenario, seed: int) -> SimulatedSearch:
    random = np.random.default_rng(seed)
    places = random.random((FEATURES, len(RANGES)))
    signal = scenario.effect * _nearness(places, random.random(len(RANGES)), 0.3)
    features, labels = _cohort(scenario.subjects, signal, random)
    start = random.normal(size=(FEATURES, FOLDS))  # As in a real search, the trials share a seed.
    space = parse_space({key: {"low": 0.0, "high": high} for key, high in RANGES.items()}, "ad_nc")
    sampler = Sampler(space, seed=seed, trials=scenario.trials)
    records: list[TrialRecord] = []
    predictions, models = [], []
    for number in range(scenario.trials):
        params = sampler.ask()
        others = [Curve(record.scores, EPOCHS) for record in records]
        scores = []
        attention = _attention(places, params, scenario.reach)
        for weights in _training(features, labels, attention, start, scenario.rate, random):
            out_of_fold = _probabilities((features @ weights)[np.arange(len(labels)), _folds(labels)])
            scores.append(score("auc", labels, out_of_fold))
            if should_prune(Curve(scores, EPOCHS), others):
                break
        state = "complete" if len(scores) == EPOCHS else "pruned"
        records.append(
            TrialRecord(
                number=number, state=state, params=params, epochs=len(scores), score=scores[-1], scores=scores
            )
        )
        predictions.append(out_of_fold)
        models.append(weights)
        if scenario.adaptive:
            sampler.tell(records[-1])
    new, new_labels = _cohort(FRESH_SUBJECTS, signal, random)
    folds = [_probabilities(new @ weights) for weights in models[leading_trial(records).number].T]
    auc, balanced_accuracy = (
        np.mean([score(metric, new_labels, fold) for fold in folds])
        for metric in ("auc", "balanced_accuracy")
    )
    return SimulatedSearch(labels, records, predictions, (auc, balanced_accuracy))


def _cohort(subjects: int, signal: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = np.arange(subjects) % 2
    return random.normal(size=(subjects, FEATURES)) + np.outer(0.5 - labels, signal), labels


def _folds(labels: np.ndarray) -> np.ndarray:
    return np.arange(len(labels)) // 2 % FOLDS


def _nearness(places: np.ndarray, point: np.ndarray, reach: float) -> np.ndarray:
    """(FEATURES,) weights of unit length."""
    weights = np.exp(-np.square(places - point).sum(axis=1) / (2 * reach**2))
    return weights / np.linalg.norm(weights)


def _attention(places: np.ndarray, params: Params, reach: float) -> np.ndarray:
    return _nearness(places, np.array([params[key] / high for key, high in RANGES.items()]), reach)


def _training(
    features: np.ndarray,
    labels: np.ndarray,
    attention: np.ndarray,
    start: np.ndarray,
    rate: float,
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Each epoch's weights (FEATURES, FOLDS): gradient descent on random halves, from near ``start``."""
    read = features * attention
    training = _folds(labels)[:, None] != np.arange(FOLDS)
    weights = 0.05 * (start + 0.5 * random.normal(size=start.shape))
    for _ in range(EPOCHS):
        batch = training & (random.random(training.shape) < 0.5)
        errors = (1 - 2 * labels[:, None] - read @ weights) * batch
        weights = weights + rate * read.T @ errors / batch.sum(axis=0)
        yield weights * attention[:, None]


def _probabilities(outputs: np.ndarray) -> np.ndarray:
    return expit(np.outer(outputs, [1, -1]))
