"""Replaying searches over recorded learning curves.

A replay takes recorded trials in a random order, so it has no TPE. Its winner is picked by the last
cross-validation score, as in a real search, and judged on fresh subjects where the record has them.
"""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from adtune.tuning.search.pruning import Curve, should_prune

CURVES = Path(__file__).with_name("curves")


@dataclass(frozen=True)
class Step:
    """A replayed trial, and how good the search's best complete trial then was."""

    params: dict
    epochs: int
    quality: float


def recordings(purpose):
    """Each cohort's trials: for ``choosing`` the defaults, or for ``judging`` them."""
    paths = sorted((CURVES / purpose).glob("*.jsonl"))
    return {path.stem: [json.loads(line) for line in path.read_text("utf-8").splitlines()] for path in paths}


def quality(trial):
    return trial["scores"][-1] if trial["fresh"] is None else trial["fresh"]


def drawn(trials, count, seed):
    return random.Random(seed).sample(trials, min(count, len(trials)))


def pruned_by(rule):
    return lambda curve, others: should_prune(curve, others, rule)


def never(curve, others):
    return False


def replay(trials, stops):
    """``stops(curve, earlier curves)`` is asked after each epoch."""
    curves, steps, best = [], [], None
    for trial in trials:
        scores, total = trial["scores"], len(trial["scores"])
        epochs = next((n for n in range(1, total) if stops(Curve(scores[:n], total), curves)), total)
        curves.append(Curve(scores[:epochs], total))
        if epochs == total and (best is None or scores[-1] > best["scores"][-1]):
            best = trial
        steps.append(Step(trial["params"], epochs, quality(best)))
    return steps
