"""Turning a network's outputs into probabilities that hold when the classes are equally common."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from adtune.metrics import fold_members

_FLOOR = 1e-12
_MIN_SPREAD = 1e-4  # Smaller differences between subjects' logits are rounding, not evidence.
# A model that did worse than chance out of fold is flattened to even odds, never turned upside down.
_MIN_SLOPE = 0.01


@dataclass(frozen=True)
class Calibration:
    """``softmax(slope * log(probabilities) + offsets)``; with two classes this is Platt scaling."""

    slope: float
    offsets: tuple[float, ...]

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        """(..., classes) to the same shape."""
        return softmax(self.slope * _logits(probabilities) + self.offsets, axis=-1)


def without_fold_offsets(probabilities: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Out-of-fold (S, classes) probabilities, as if each fold's network had the folds' mean offset.

    The model averages the networks, so their own offsets are not in its output. Left in, they would pass
    for noise, and flatten its probabilities.
    """
    logits = _logits(probabilities)
    middle = logits.mean(axis=0)
    for own in fold_members(folds, len(folds)):
        logits[own] += middle - logits[own].mean(axis=0)
    return softmax(logits, axis=1)


def fit_calibration(labels: np.ndarray, probabilities: np.ndarray) -> Calibration:
    """Fit on out-of-fold (S, classes) probabilities, with the same total weight for each class."""
    from scipy.optimize import minimize

    classes = probabilities.shape[1]
    logits = _logits(probabilities)
    middle = logits.mean(axis=0)
    spread = max(float((logits - middle).std()), _MIN_SPREAD)
    standard = (logits - middle) / spread
    # One imagined subject of each other class keeps the slope finite when the classes do not overlap.
    doubt = 1 / (len(labels) / classes + classes)
    targets = np.eye(classes)[labels] * (1 - classes * doubt) + doubt
    weights = 1 / (classes * np.bincount(labels)[labels])

    def loss(values: np.ndarray) -> float:
        return -weights @ (targets * log_softmax(values[0] * standard + values[1:], axis=1)).sum(axis=1)

    bounds = [(_MIN_SLOPE, None), *[(None, None)] * classes]
    fitted = minimize(loss, np.append(1.0, np.zeros(classes)), bounds=bounds, method="L-BFGS-B").x
    slope = float(fitted[0]) / spread
    return Calibration(slope, tuple((fitted[1:] - slope * middle).tolist()))


def _logits(probabilities: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(np.asarray(probabilities, np.float64), _FLOOR))
    return logs - logs.mean(axis=-1, keepdims=True)
