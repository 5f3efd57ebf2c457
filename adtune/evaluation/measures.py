"""The papers' measures of a confusion matrix, through pycm. An undefined measure is None."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pycm import ConfusionMatrix

from adtune.metrics import confusion, score

# Each measure by name, as a number or None, and "confusion" as a list of rows.
Metrics = dict[str, Any]

_BINARY = {"SEN": "TPR", "SPEC": "TNR", "Precision": "PPV", "F1": "F1"}
_PER_CLASS = ("CEN", "IBA", "GM", "MCC")


def measure(
    labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str], folds: np.ndarray | None = None
) -> Metrics:
    """Every measure of (S,) labels and (S, classes) probabilities."""
    matrix = confusion(labels, probabilities)
    return {"auc": score("auc", labels, probabilities, folds), **measure_confusion(matrix, classes)}


def measure_confusion(matrix: ArrayLike, classes: Sequence[str]) -> Metrics:
    """Every measure but the AUC. Rows are actual classes; of two classes, the first is positive."""
    counts = np.asarray(matrix, dtype=int)
    table = ConfusionMatrix(matrix=counts.tolist(), classes=list(range(len(classes))))
    balanced = _mean(_number(recall) for recall in table.TPR.values())
    metrics: Metrics = {
        "balanced_accuracy": balanced,
        "accuracy": _number(table.Overall_ACC),
        "confusion": counts.tolist(),
    }
    if len(classes) == 2:
        metrics |= {name: _number(getattr(table, theirs)[0]) for name, theirs in _BINARY.items()}
        return metrics | {"BalancedAccuracy": balanced}
    metrics["RCI"] = _number(table.RCI)
    for name in _PER_CLASS:
        values = {f"{name}_{each}": _number(getattr(table, name)[c]) for c, each in enumerate(classes)}
        # The papers take plain means, which pycm's Overall_* are not.
        metrics |= values | {f"{name}_mean": _mean(values.values())}
    return metrics


def _number(value: float | str) -> float | None:
    return None if value == "None" else float(value)


def _mean(values: Iterable[float | None]) -> float | None:
    given = list(values)
    defined = [value for value in given if value is not None]
    return fmean(defined) if len(defined) == len(given) else None
