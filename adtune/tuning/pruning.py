"""When to stop a trial early: asynchronous successive halving, as a function of learning curves."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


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
    window: a trial's standing is its best score of this many last epochs, since early scores are noisy.
    margin: how far a trial may fall short of the cut and still go on.
    """

    rungs: tuple[float, ...] = (0.125, 0.25)
    keep: float = 0.1
    peers: int = 4
    window: int = 1
    margin: float = 0.0


DEFAULT_RULE = PruningRule()


def should_prune(curve: Curve, others: Iterable[Curve], rule: PruningRule = DEFAULT_RULE) -> bool:
    """Whether to stop after the last epoch of ``curve``, given the other trials, running or ended."""
    epoch = len(curve.scores)
    rung = next((rung for rung in rule.rungs if _epoch_at(rung, curve) == epoch), None)
    if rung is None or epoch >= curve.epochs:
        return False
    peers = [_standing(other, rung, rule) for other in others if len(other.scores) >= _epoch_at(rung, other)]
    if len(peers) < rule.peers:
        return False
    cut = float(np.quantile(peers, 1 - rule.keep, method="lower"))
    return _standing(curve, rung, rule) < cut - rule.margin


def _epoch_at(rung: float, curve: Curve) -> int:
    """Trials of different lengths meet at the same point of their schedules."""
    return max(1, round(rung * curve.epochs))


def _standing(curve: Curve, rung: float, rule: PruningRule) -> float:
    recent = curve.scores[: _epoch_at(rung, curve)][-rule.window :]
    return max((score for score in recent if score is not None), default=-math.inf)
