"""When to stop a trial early: asynchronous successive halving, as a function of learning curves."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from adtune.settings import KEYS
from adtune.workspace.searches.records import TrialRecord


@dataclass(frozen=True)
class Curve:
    """The scores so far, one an epoch, of a trial that is to run for ``epochs``."""

    scores: Sequence[float | None]
    epochs: int


@dataclass(frozen=True, kw_only=True)
class PruningRule:
    """
    rungs: the shares of its epochs after which a trial is judged.
    keep: the share of the trials at a rung that go on.
    peers: how many other trials must have reached a rung before any is stopped there.
    """

    rungs: tuple[float, ...] = (0.1, 0.25, 0.5)
    keep: float = 0.1
    peers: int = 4


DEFAULT_RULE = PruningRule()
_USUAL_SHARE = 0.2


def should_prune(curve: Curve, others: Iterable[Curve], rule: PruningRule = DEFAULT_RULE) -> bool:
    """Whether to stop after the last epoch of ``curve``, given the other trials, running or ended."""
    epoch = len(curve.scores)
    rung = next((rung for rung in rule.rungs if _epoch_at(rung, curve) == epoch), None)
    if rung is None or epoch >= curve.epochs:
        return False
    peers = [_standing(other, rung) for other in others if len(other.scores) >= _epoch_at(rung, other)]
    if len(peers) < rule.peers:
        return False
    cut = float(np.quantile(peers, 1 - rule.keep, method="lower"))
    return _standing(curve, rung) < cut


def curve_of(record: TrialRecord) -> Curve:
    return Curve(record.scores, int(record.params.get("epochs", KEYS["epochs"].default)))


def share_reached(record: TrialRecord, rule: PruningRule = DEFAULT_RULE) -> float:
    """The share of its epochs that a pruned trial ran. It is the same for all that one rung stopped."""
    curve = curve_of(record)
    rungs = (rung for rung in rule.rungs if _epoch_at(rung, curve) == record.epochs)
    return next(rungs, record.epochs / curve.epochs)


def _epoch_at(rung: float, curve: Curve) -> int:
    """Trials of different lengths meet at the same point of their schedules."""
    return max(1, round(rung * curve.epochs))


def _standing(curve: Curve, rung: float) -> float:
    score = curve.scores[_epoch_at(rung, curve) - 1]
    return -math.inf if score is None else score


def expected_work(first: int, last: int, *, prune: bool) -> float:
    """Roughly how many whole trials those numbered ``first`` to ``last`` come to, for estimates of time."""
    count = len(range(first, last + 1))
    unpruned = len(range(first, min(last, DEFAULT_RULE.peers) + 1)) if prune else count
    return unpruned + _USUAL_SHARE * (count - unpruned)
