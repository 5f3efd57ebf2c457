"""Figures about the search as a whole."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from adtune.evaluation.results import Summary
from adtune.reporting.content import ReportContent
from adtune.reporting.drawing import (
    BLUE,
    FAINT,
    GREY,
    HALF,
    INK,
    MUTED,
    ORANGE,
    PALE_BLUE,
    WIDE,
    new_figure,
    sentence_case,
)
from adtune.reporting.importance import Importance

MAX_CURVES = 150
MAX_BARS = 10


def baselines_figure(summary: Summary) -> Figure:
    rows = [(summary.corrected.title, summary.corrected.scores)]
    rows += [(sentence_case(baseline.title), baseline.scores) for baseline in summary.baselines]
    figure = Figure(figsize=(WIDE, 0.8 + 0.32 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, field, title in zip(
        panels, ("balanced_accuracy", "auc"), ("Balanced accuracy", "AUC"), strict=True
    ):
        for row, (_, scores) in enumerate(rows):
            if estimate := getattr(scores, field):
                colour = MUTED if row else BLUE
                axes.plot([estimate.low, estimate.high], [row, row], color=colour, linewidth=2)
                axes.plot(estimate.value, row, "o", color=colour, markersize=7)
        axes.set(xlabel=title, xlim=(max(0, min(axes.get_xlim()[0], 0.45)), 1.01))
        axes.grid(axis="x", color=FAINT, linewidth=0.4)
        axes.tick_params(left=False)
        axes.spines.left.set_visible(False)
    panels[0].set_yticks(range(len(rows)), [title for title, _ in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure


def progress_figure(content: ReportContent) -> Figure:
    figure, axes = new_figure(HALF, 3.3)
    size = 22 if len(content.trials) <= 100 else 7
    for state, colour in (("complete", BLUE), ("pruned", GREY)):
        scored = [each for each in content.trials if each.state == state and each.score is not None]
        numbers, scores = [each.number for each in scored], np.array([each.score for each in scored])
        if scored:
            axes.scatter(numbers, scores, size, colour, linewidths=0, label=state, zorder=3)
        if scored and state == "complete":
            best = np.maximum.accumulate(np.append(scores, scores[0]))
            axes.step(
                [*numbers, content.trials[-1].number], best, INK, where="post", lw=1, label="best so far"
            )
    if failed := [each.number for each in content.trials if each.state == "failed"]:
        along_axis = axes.get_xaxis_transform()
        axes.plot(
            failed, [0.025] * len(failed), "x", color=ORANGE, ms=5, transform=along_axis, label="failed"
        )
    axes.set(xlabel="Trial", ylabel=f"{sentence_case(content.metric_title)}, uncorrected")
    axes.set_xlim(0, content.trials[-1].number + 1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=4, handletextpad=0.3, columnspacing=1.2)
    return figure


def importance_figure(importance: Importance) -> Figure:
    figure, axes = new_figure(HALF, 3.3)
    shown = list(importance.shares)[:MAX_BARS]
    bars = axes.barh(shown, [importance.shares[key] for key in shown], color=BLUE, height=0.62)
    axes.bar_label(bars, fmt="{:.0%}", padding=3, size=8)
    axes.set(xlabel="Share of the effect on the score", ylim=(max(len(shown), 5) - 0.5, -0.5))
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params(left=False)
    return figure


def curves_figure(content: ReportContent) -> Figure:
    figure = Figure(figsize=(WIDE, 3.2), layout="constrained")
    scores, losses = figure.subplots(1, 2)
    trained = [trial for trial in content.trials if trial.losses]
    best = content.winner and content.winner.summary.best.number
    winners = [trial for trial in trained if trial.number == best]
    others = [trial for trial in trained if trial.number != best][:: len(trained) // MAX_CURVES + 1]
    for label, trials, colour, width in (
        ("pruned", [trial for trial in others if trial.state == "pruned"], FAINT, 0.8),
        ("complete", [trial for trial in others if trial.state == "complete"], PALE_BLUE, 0.9),
        (f"winner, trial {best}", winners, BLUE, 2.4),
    ):
        if trials:
            _draw_curves(scores, [trial.scores for trial in trials], colour, width).set_label(label)
            _draw_curves(losses, [trial.losses for trial in trials], colour, width)
    for axes, title in (
        (scores, f"{sentence_case(content.metric_title)}, out of fold"),
        (losses, "Training loss"),
    ):
        axes.set(xlabel="Epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    # One trial that nearly diverged must not flatten the rest.
    usual = float(np.median([trial.losses[0] for trial in trained]))
    ceiling = max([2 * usual, *(1.05 * max(trial.losses) for trial in winners)])
    losses.set_ylim(0, min(losses.get_ylim()[1], ceiling))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _draw_curves(
    axes: Axes, curves: Sequence[Sequence[float | None]], colour: str, width: float
) -> LineCollection:
    """A dot ends each line, so that a trial of one epoch shows too."""
    points = [np.array(list(enumerate(curve, start=1)), float) for curve in curves]
    lines = LineCollection(points, colors=colour, linewidths=width)
    axes.add_collection(lines)
    ends = np.array([line[-1] for line in points])
    axes.scatter(ends[:, 0], ends[:, 1], s=8 * width, c=colour, linewidths=0, zorder=2)
    return lines
