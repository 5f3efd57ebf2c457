"""Figures about the search as a whole."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from adtune.evaluation.results import Summary
from adtune.reporting.drawing import BLUE, FAINT, HALF, INK, MUTED, ORANGE, WIDE, new_figure
from adtune.reporting.findings import Findings
from adtune.reporting.importance import Importance

MAX_CURVES = 150
MAX_BARS = 10


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def baselines_figure(summary: Summary) -> Figure:
    rows = [("The network, corrected", summary.corrected.scores)]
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


def progress_figure(findings: Findings) -> Figure:
    figure, axes = new_figure(HALF, 3.3)
    size = 22 if len(findings.trials) <= 100 else 7
    for state, colour in (("complete", BLUE), ("pruned", FAINT)):
        scored = [each for each in findings.trials if each.state == state and each.score is not None]
        numbers, scores = [each.number for each in scored], np.array([each.score for each in scored])
        if scored:
            axes.scatter(numbers, scores, size, colour, linewidths=0, label=state, zorder=3)
        if scored and state == "complete":
            best = np.maximum.accumulate(np.append(scores, scores[0]))
            axes.step(
                [*numbers, findings.trials[-1].number], best, INK, where="post", lw=1, label="best so far"
            )
    if failed := [each.number for each in findings.trials if each.state == "failed"]:
        along_axis = axes.get_xaxis_transform()
        axes.plot(
            failed, [0.025] * len(failed), "x", color=ORANGE, ms=5, transform=along_axis, label="failed"
        )
    axes.set(xlabel="Trial", ylabel=f"{sentence_case(findings.metric_title)}, uncorrected")
    axes.set_xlim(0, findings.trials[-1].number + 1)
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


def curves_figure(findings: Findings, winner: int | None) -> Figure:
    figure = Figure(figsize=(WIDE, 3.2), layout="constrained")
    others = [each for each in findings.trials if each.epochs and each.number != winner]
    others = others[:: len(others) // MAX_CURVES + 1]
    groups = (
        ("pruned", [each for each in others if each.state == "pruned"], FAINT, 0.8),
        ("complete", [each for each in others if each.state == "complete"], "#8dbbd8", 0.9),
        (f"winner, trial {winner}", [each for each in findings.trials if each.number == winner], BLUE, 2.4),
    )
    titles = {"scores": f"{sentence_case(findings.metric_title)}, out of fold", "losses": "Training loss"}
    for axes, (field, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for label, trials, colour, width in groups:
            curves = [np.array(list(enumerate(getattr(each, field), start=1)), float) for each in trials]
            if curves:
                shown_label = label if field == "scores" else None
                axes.add_collection(
                    LineCollection(curves, colors=colour, linewidths=width, label=shown_label)
                )
                axes.scatter(
                    *np.transpose([curve[-1] for curve in curves]), 8 * width, colour, lw=0, zorder=2
                )
        axes.set(xlabel="Epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if field == "losses":
            # One trial that nearly diverged must not flatten the rest.
            usual = np.median([each.losses[0] for each in findings.trials if each.losses])
            lead = max((max(each.losses) for each in findings.trials if each.number == winner), default=0)
            axes.set_ylim(0, min(axes.get_ylim()[1], max(2 * usual, 1.05 * lead)))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
