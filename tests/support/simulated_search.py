"""A whole search in a fraction of a second: adtune's sampler and pruning rule, on linear models.

Each feature of a subject has a place in the search space, and a trial reads those near its settings. So
similar settings make similar errors, and TPE can find the settings that suit one cohort by luck.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from adtune.metrics import score
from adtune.tasks import DEFAULT_FOLDS
from adtune.tuning.search.pruning import Curve, should_prune
from adtune.tuning.search.sampler import Sampler
from adtune.tuning.space.syntax import parse_space
from adtune.workspace.searches.records import Params, TrialRecord, leading_trial

RANGES = {"dropout": 0.5, "label_smoothing": 0.5, "weight_decay": 0.5}  # each from zero
FEATURES = 200
EPOCHS = 10
LEARNING_RATE = 2.0
FRESH_SUBJECTS = 2000


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """
    reach: how far from its settings a trial reads, as a share of each range.
    signal_reach: how far around the best settings the classes differ.
    effect: the distance between the classes, in standard deviations.
    """

    subjects: int = 160
    trials: int = 40
    workers: int = 1
    reach: float = 0.3
    signal_reach: float = 0.3
    effect: float = 0.0


@dataclass(frozen=True)
class SimulatedSearch:
    labels: np.ndarray  # (S,)
    folds: np.ndarray  # (S,)
    records: list[TrialRecord]
    predictions: list[np.ndarray]  # each trial's last, (S, 2)
    fresh: tuple[float, float]  # AUC and balanced accuracy of the winner's fold models on new subjects
    nested: float | None  # the AUC of nested cross-validation


@dataclass(eq=False)
class _Trial:
    number: int
    params: Params
    epochs: Iterator[np.ndarray]
    epoch_seconds: float
    next_report: float
    scores: list[float] = field(default_factory=list)


def simulate(scenario: Scenario, seed: int, *, nested: bool = False) -> SimulatedSearch:
    random = np.random.default_rng(seed)
    places = random.random((FEATURES, len(RANGES)))
    signal = scenario.effect * _nearness(places, random.random(len(RANGES)), scenario.signal_reach)
    features, labels = _cohort(scenario.subjects, signal, random)
    new, new_labels = _cohort(FRESH_SUBJECTS, signal, random)
    records, predictions, winner = _search(scenario, places, features, labels, random)
    fresh = [
        np.mean([score(metric, new_labels, _probabilities(new @ weights)) for weights in winner.T])
        for metric in ("auc", "balanced_accuracy")
    ]
    folds, outer = _folds(labels), np.empty((len(labels), 2))
    for held_out in [folds == fold for fold in range(DEFAULT_FOLDS)] if nested else []:
        *_, inner = _search(scenario, places, features[~held_out], labels[~held_out], random)
        outer[held_out] = np.mean([_probabilities(features[held_out] @ each) for each in inner.T], axis=0)
    nested_auc = score("auc", labels, outer, folds) if nested else None
    return SimulatedSearch(labels, folds, records, predictions, tuple(fresh), nested_auc)


def _search(
    scenario: Scenario,
    places: np.ndarray,
    features: np.ndarray,
    labels: np.ndarray,
    random: np.random.Generator,
) -> tuple[list[TrialRecord], list[np.ndarray], np.ndarray]:
    """The trials in the order in which they ended, their last predictions, and the winner's weights."""
    start = random.normal(size=(FEATURES, DEFAULT_FOLDS))  # As in a real search, the trials share a seed.
    dimensions = {key: {"low": 0.0, "high": high} for key, high in RANGES.items()} | {"epochs": EPOCHS}
    sampler = Sampler(parse_space(dimensions, "ad_nc"), seed=random.integers(2**31), trials=scenario.trials)
    folds, now = _folds(labels), 0.0
    running, curves, records, predictions, models = [], {}, [], [], {}
    while len(records) < scenario.trials:
        while len(running) < scenario.workers and (number := len(curves) + 1) <= scenario.trials:
            params, seconds = sampler.ask(), random.uniform(1, 3)
            epochs = _training(features, labels, _attention(places, params, scenario.reach), start, random)
            running.append(_Trial(number, params, epochs, seconds, now + seconds))
            curves[number] = Curve(running[-1].scores, EPOCHS)
        trial = min(running, key=lambda each: each.next_report)
        now, models[trial.number] = trial.next_report, next(trial.epochs)
        trial.next_report += trial.epoch_seconds
        out_of_fold = _probabilities((features @ models[trial.number])[np.arange(len(labels)), folds])
        trial.scores.append(score("auc", labels, out_of_fold, folds))
        others = (curve for number, curve in curves.items() if number != trial.number)
        if len(trial.scores) == EPOCHS or should_prune(curves[trial.number], others):
            running.remove(trial)
            records.append(_record(trial))
            predictions.append(out_of_fold)
            sampler.tell(records[-1])
    return records, predictions, models[leading_trial(records).number]


def _record(trial: _Trial) -> TrialRecord:
    epochs = len(trial.scores)
    state = "complete" if epochs == EPOCHS else "pruned"
    return TrialRecord(
        number=trial.number, state=state, params=trial.params, epochs=epochs, score=trial.scores[-1]
    )


def _cohort(subjects: int, signal: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = np.arange(subjects) % 2
    return random.normal(size=(subjects, FEATURES)) + np.outer(0.5 - labels, signal), labels


def _folds(labels: np.ndarray) -> np.ndarray:
    return np.arange(len(labels)) // 2 % DEFAULT_FOLDS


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
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Each epoch's weights (FEATURES, folds): gradient descent on random halves, from near ``start``."""
    read = features * attention
    training = _folds(labels)[:, None] != np.arange(DEFAULT_FOLDS)
    weights = 0.05 * (start + 0.5 * random.normal(size=start.shape))
    for _ in range(EPOCHS):
        batch = training & (random.random(training.shape) < 0.5)
        errors = (1 - 2 * labels[:, None] - read @ weights) * batch
        weights = weights + LEARNING_RATE * read.T @ errors / batch.sum(axis=0)
        yield weights * attention[:, None]


def _probabilities(outputs: np.ndarray) -> np.ndarray:
    return expit(np.outer(outputs, [1, -1]))
