"""Printing a search's summary and a test's result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from adtune.cli.output import figure, results, synthetic_note

if TYPE_CHECKING:
    from adtune.api.status import SearchStatus
    from adtune.evaluation.measures import Metrics
    from adtune.evaluation.results import Baseline, Estimate, FinalTest, Scores, Subgroup

_TIES_SHOWN = 20
_SCORE_COLUMNS = ("Balanced accuracy", "AUC")


def show_summary(summary: "SearchStatus") -> None:
    if (best := summary.best) is None or summary.corrected is None:
        return
    results.print(
        f"\nWinner: trial {best.number}, {' '.join(f'{key}={value}' for key, value in best.params.items())}"
    )
    rows: list[tuple[str, ...]] = [(summary.corrected.title, *_cells(summary.corrected.scores), "")]
    if summary.corrected.candidates > 1:
        own = (figure(best.metrics[name]) for name in ("balanced_accuracy", "auc"))
        rows.append(("Winner, uncorrected", *own, ""))
    rows += _slice_rows(best.slice_metrics) + _baseline_rows(summary.baselines)
    show_table(("Cross-validation" + synthetic_note(summary.synthetic), *_SCORE_COLUMNS, "Network is"), rows)
    if summary.ties:
        more = f" and {len(summary.ties) - _TIES_SHOWN} more" if len(summary.ties) > _TIES_SHOWN else ""
        numbers = ", ".join(map(str, summary.ties[:_TIES_SHOWN]))
        results.print(f"Trials that cannot be told from the winner: {numbers}{more}.")
    results.print(summary.verdict)


def show_test(test: "FinalTest", classes: Sequence[str]) -> None:
    _show_test_scores(test)
    matrix = zip(classes, test.metrics["confusion"], strict=True)
    show_table(("Actual", *(f"Called {name}" for name in classes)), [(name, *row) for name, row in matrix])
    shown_already = ("auc", "balanced_accuracy", "BalancedAccuracy", "confusion")
    measures = (
        f"{name} {figure(value)}" for name, value in test.metrics.items() if name not in shown_already
    )
    results.print(", ".join(measures))
    _show_subgroups(test.subgroups)
    _show_test_verdict(test)


def show_test_briefly(test: "FinalTest") -> None:
    _show_test_scores(test)
    _show_test_verdict(test)


def _show_test_scores(test: "FinalTest") -> None:
    title = ("External cohort" if test.external else "Test set") + synthetic_note(test.synthetic)
    rows = [(f"Trial {test.trial}", *_cells(test.scores), ""), *_slice_rows(test.slice_metrics)]
    show_table((title, *_SCORE_COLUMNS, "Network is"), rows + _baseline_rows(test.baselines))


def _show_test_verdict(test: "FinalTest") -> None:
    results.print(test.verdict)
    if test.openings:
        times = "once" if test.openings == 1 else f"{test.openings} times"
        advice = " Any choice made between openings makes its score optimistic." if test.openings > 1 else ""
        results.print(f"The sealed test set, which all tasks share, has been opened {times}.{advice}")
        if test.external:
            results.print("An external cohort adds to that count only if it holds a sealed subject.")


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    results.print(table)


def _show_subgroups(subgroups: Sequence["Subgroup"]) -> None:
    rows = [(f"{each.factor} {each.group}", each.subjects, *_cells(each.scores)) for each in subgroups]
    if rows:
        show_table(("Subgroup", "Subjects", *_SCORE_COLUMNS), rows)


def _slice_rows(metrics: "Metrics | None") -> list[tuple[str, ...]]:
    return [("  counted by slice", figure(metrics["balanced_accuracy"]), "", "")] if metrics else []


def _baseline_rows(baselines: Sequence["Baseline"]) -> list[tuple[str, ...]]:
    return [
        (each.title.removeprefix("a ").capitalize(), *_cells(each.scores), each.outcome) for each in baselines
    ]


def _cells(scores: "Scores") -> tuple[str, str]:
    return _cell(scores.balanced_accuracy), _cell(scores.auc)


def _cell(estimate: "Estimate | None") -> str:
    if estimate is None:
        return figure(None)
    if estimate.low == estimate.high:
        return figure(estimate.value)
    return f"{estimate.value:.3f} [{estimate.low:.2f}, {estimate.high:.2f}]"
