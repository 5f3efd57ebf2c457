"""Figures about the winner. Labels are (S,) and probabilities are (S, classes), out of fold."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from adtune.inference.calibration import fit_calibration
from adtune.metrics import confusion, fold_members, positives
from adtune.reporting.drawing import BLUE, CLASS_COLOURS, FAINT, INK, MUTED, THIRD, new_figure

BINS = 5
_STEP = 1e-9


def confusion_figure(labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> Figure:
    counts = confusion(labels, probabilities)
    shares = counts / counts.sum(axis=1, keepdims=True)
    figure, axes = new_figure(THIRD, THIRD)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=2)
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.6 else INK
        axes.text(
            column + 0.5, row + 0.5, str(counts[row, column]), size=14, color=colour, ha="center", va="bottom"
        )
        axes.text(column + 0.5, row + 0.56, f"{share:.0%}", size=8, color=colour, ha="center", va="top")
    middles = np.arange(len(classes)) + 0.5
    axes.set_xticks(middles, classes)
    axes.set_yticks(middles, classes)
    axes.set(xlabel="Predicted", ylabel="Diagnosis", aspect="equal", ylim=(len(classes), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def roc_figure(
    labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str], folds: np.ndarray
) -> Figure:
    figure, axes = _unit_square("1 \N{MINUS SIGN} specificity", "Sensitivity")
    for label in positives(len(classes)):
        false, true = mean_roc(labels == label, probabilities[:, label], folds)
        text = f"{classes[label]}, AUC {auc(false, true):.3f}"
        axes.plot(false, true, color=CLASS_COLOURS[label], linewidth=1.8, label=text)
    axes.legend(loc="lower right")
    return figure


def mean_roc(positive: np.ndarray, values: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The folds' mean sensitivity at each false-positive rate. Its area is their mean AUC."""
    curves = [roc_curve(positive[own], values[own])[:2] for own in fold_members(folds, len(folds))]
    corners = np.unique(np.concatenate([false for false, _ in curves]))
    rates = (corners[:, None] + [-_STEP, _STEP]).ravel()  # Each side of a vertical step
    sensitivities = np.mean([np.interp(rates, false, true) for false, true in curves], axis=0)
    return rates.clip(0, 1), sensitivities


def calibration_figure(
    labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str], calibration_input: np.ndarray
) -> Figure:
    of_class = f" of {classes[0]}" if len(classes) == 2 else ""
    figure, axes = _unit_square(f"Predicted probability{of_class}", "Observed share")
    calibrated = fit_calibration(labels, calibration_input).apply(calibration_input)
    for text, values, colour in (("as trained", probabilities, MUTED), ("calibrated", calibrated, BLUE)):
        predicted, observed = reliability(labels, values, positives(len(classes)))
        axes.plot(predicted, observed, "o-", color=colour, linewidth=1.4, markersize=4, label=text)
    axes.legend(loc="best")
    return figure


def reliability(
    labels: np.ndarray, probabilities: np.ndarray, shown: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean prediction and the observed share in bins of about equal size, with classes weighted alike.

    Each class of ``shown`` gives one prediction for each subject. Equal predictions share a bin.
    """
    predicted = probabilities[:, shown].ravel()
    observed = (labels[:, None] == shown).ravel()
    weights = np.repeat(1 / np.bincount(labels)[labels], len(shown))
    edges = np.quantile(predicted, np.arange(1, BINS) / BINS)
    _, bins = np.unique(np.digitize(predicted, edges), return_inverse=True)
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights * predicted) / totals, np.bincount(bins, weights * observed) / totals


def _unit_square(across: str, up: str) -> tuple[Figure, Axes]:
    figure, axes = new_figure(THIRD, THIRD)
    axes.plot([0, 1], [0, 1], color=FAINT, linestyle="--", linewidth=1)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return figure, axes
