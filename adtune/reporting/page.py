"""The report: one HTML file that loads nothing."""

import base64
import hashlib
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from adtune.reporting import search_figures, tables, winner_figures
from adtune.reporting.content import ReportContent
from adtune.reporting.drawing import as_svg, report_style
from adtune.reporting.importance import MIN_TRIALS, Importance, importance_of
from adtune.reporting.methods import methods_paragraph, trial_counts
from adtune.reporting.relevance_picture import relevance_figure


@dataclass(frozen=True)
class Page:
    html: str
    figures: dict[str, str]  # SVG by name


def build_page(content: ReportContent) -> Page:
    search = content.search
    importance = importance_of(content.trials, seed=search.seed)
    with report_style():
        figures = {
            name: as_svg(figure, synthetic=search.synthetic)
            for name, figure in _figures(content, importance).items()
        }
    summary = content.winner.summary if content.winner else None
    script = _page_file("report.js")
    # Everything is escaped but the figures and our own files, and the page's policy runs no other script.
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    html = environment.from_string(_page_file("report.html")).render(
        content=content,
        search=search,
        summary=summary,
        date=f"{datetime.fromtimestamp(search.started):%d %B %Y}".lstrip("0"),
        trial_counts=trial_counts(content),
        tables=_tables(content),
        measures=tables.measure_texts,
        settings=summary and tables.setting_texts(summary.best.params),
        figures=figures,
        importance=importance,
        min_trials=MIN_TRIALS,
        max_curves=search_figures.MAX_CURVES,
        methods=methods_paragraph(content),
        style=_page_file("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return Page(html.lstrip(), figures)


def _figures(content: ReportContent, importance: Importance | None) -> dict[str, Figure]:
    winner, figures = content.winner, {}
    if any(trial.score is not None for trial in content.trials):
        figures["progress"] = search_figures.progress_figure(content)
    if any(trial.losses and trial.state != "failed" for trial in content.trials):
        figures["curves"] = search_figures.curves_figure(content)
    if importance:
        figures["importance"] = search_figures.importance_figure(importance)
    if winner:
        out_of_fold = (np.array(content.search.labels), winner.probabilities, content.classes)
        figures["baselines"] = search_figures.baselines_figure(winner.summary)
        figures["confusion"] = winner_figures.confusion_figure(*out_of_fold)
        figures["roc"] = winner_figures.roc_figure(*out_of_fold, np.array(content.search.folds))
        figures["calibration"] = winner_figures.calibration_figure(*out_of_fold, winner.calibration_input)
        figures["relevance"] = relevance_figure(winner.relevance)
    return figures


def _tables(content: ReportContent) -> dict[str, tables.HtmlTable]:
    shown = {
        "cohort": tables.cohort_table(content),
        "leaderboard": tables.leaderboard(content),
        "failures": tables.failures_table(content),
    }
    if content.winner:
        shown["baselines"] = tables.baselines_table(content.winner.summary, content.search.metric)
        shown["subgroups"] = tables.subgroups_table(content.winner.summary)
    return shown


def _page_file(name: str) -> str:
    return files("adtune.reporting").joinpath("page_files", name).read_text(encoding="utf-8")
