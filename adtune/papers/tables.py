"""The papers' tables with our figures beside theirs, as text, CSV, Markdown and LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from adtune.evaluation.filter_comparison import FilterComparison
from adtune.evaluation.measures import Metrics
from adtune.reporting.spreadsheet import csv_text

Cell = str | float | None

_FORMATS = ("csv", "md", "tex")


@dataclass(frozen=True, kw_only=True)
class ReproducedRow:
    """``metrics`` is out of fold. ``test`` is None when the cohort has no test subject for the task."""

    paper: str
    table: int
    task: str
    variant: str
    search: str
    subjects: int
    metrics: Metrics
    slice_metrics: Metrics | None
    test: Metrics | None
    test_slice_metrics: Metrics | None
    test_subjects: int
    openings: int
    published: dict[str, float]
    note: str | None


@dataclass(frozen=True)
class PaperTable:
    name: str
    title: str
    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    notes: tuple[str, ...]

    def text(self, style: str = "simple") -> str:
        return tabulate(self.rows, self.header, tablefmt=style, floatfmt=".4f", missingval="undefined")


def result_name(paper: str, task: str) -> str:
    return f"{paper}-{task}"


def difference_name(task: str) -> str:
    return f"filters-{task}-differences"


def result_table(rows: Sequence[ReproducedRow], caveats: Sequence[str]) -> PaperTable:
    """For the rows of one paper and task. Measures run downwards, since three classes have seventeen."""
    first = rows[0]
    sliced = any(row.slice_metrics for row in rows)
    columns: list[tuple[str, str]] = [("Published", "published"), ("CV", "metrics")]
    columns += [("CV by slice", "slice_metrics")] * sliced
    if first.test is not None:
        columns += [("Test", "test")] + [("Test by slice", "test_slice_metrics")] * sliced

    def cell(figures: Mapping[str, float | None] | None, measure: str) -> Cell:
        return "" if figures is None else figures[measure]

    lines = [
        (row.variant, measure, *(cell(getattr(row, field), measure) for _, field in columns))
        for row in rows
        for measure in row.published
    ]
    notes = [*caveats, *(f"{row.variant}: {row.note}" for row in rows if row.note)]
    if sliced:
        notes.append("The published 2d figures count slices; ours count subjects unless they say otherwise.")
    notes.append(f"Cross-validation: {first.subjects} subjects.")
    if first.test is not None:
        notes.append(f"Test set: {first.test_subjects} subjects. Times opened: {first.openings}.")
    return PaperTable(
        name=result_name(first.paper, first.task),
        title=f"{first.paper}, table {first.table}: {first.task}",
        header=("Variant", "Measure", *(title for title, _ in columns)),
        rows=lines,
        notes=tuple(notes),
    )


def ssim_table(ssim: Mapping[str, float], caveats: Sequence[str]) -> PaperTable:
    rows: list[tuple[Cell, ...]] = [(name, ssim[name]) for name in sorted(ssim, key=lambda name: -ssim[name])]
    return PaperTable(
        "filters-ssim", "filters: SSIM to the unfiltered scan", ("Filter", "SSIM"), rows, (*caveats,)
    )


def difference_table(comparison: FilterComparison, caveats: Sequence[str]) -> PaperTable:
    rows: list[tuple[Cell, ...]] = [
        (each.better, each.worse, each.balanced_accuracy, each.p, "yes" if each.exceeds_noise else "no")
        for each in comparison.differences
    ]
    return PaperTable(
        name=difference_name(comparison.task),
        title=f"filters: paired differences in balanced accuracy, {comparison.task}",
        header=("Better", "Worse", "Lead", "Adjusted p", "Exceeds noise"),
        rows=rows,
        notes=(*caveats, f"Ranking, best first: {', '.join(comparison.ranking)}."),
    )


def table_paths(name: str, folder: Path) -> list[Path]:
    return [folder / f"{name}.{suffix}" for suffix in _FORMATS]


def table_files(table: PaperTable, folder: Path) -> dict[Path, str]:
    """Each file carries its notes, so that a table copied elsewhere keeps its caveats."""
    notes = " ".join(table.notes)
    caption = f"{table.title}. {notes}"
    texts = (
        csv_text((*table.header, "Notes"), [(*row, notes) for row in table.rows]),
        f"{table.text('github')}\n\n{_as_markdown(caption)}\n",
        "\\begin{table}\n\\centering\n"
        f"\\caption{{{_as_latex(caption)}}}\n{table.text('latex_booktabs')}\n\\end{{table}}\n",
    )
    return dict(zip(table_paths(table.name, folder), texts, strict=True))


def _as_latex(text: str) -> str:
    special = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\^{}"}
    return text.translate(str.maketrans({sign: f"\\{sign}" for sign in "&%$#_{}"} | special))


def _as_markdown(text: str) -> str:
    return text.translate(str.maketrans({sign: f"\\{sign}" for sign in "\\`*_[]<>"}))
