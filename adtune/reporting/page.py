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
from adtune.reporting.content import Findings
from adtune.reporting.drawing import as_svg, report_style
from adtune.reporting.importance import MIN_TRIALS, Importance, importance_of
from adtune.reporting.methods import methods_paragraph, trial_counts
from adtune.reporting.relevance_picture import relevance_figure


@dataclass(frozen=True)
class Page:
    html: str
    figures: dict[str, str]  # SVG by name


def build_page(findings: Findings) -> Page:
    search = findings.search
    importance = importance_of(findings.trials, seed=search.seed)
    with report_style():
        figures = {
            name: as_svg(figure, synthetic=search.synthetic)
            for name, figure in _figures(findings, importance).items()
        }
    summary = findings.winner.summary if findings.winner else None
    script = _page_file("report.js")
    # Everything is escaped but the figures and our own files, and the page's policy runs no other script.
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    html = environment.from_string(_page_file("report.html")).render(
        findings=findings,
        search=search,
        summary=summary,
        date=f"{datetime.fromtimestamp(search.started):%d %B %Y}".lstrip("0"),
        trial_counts=trial_counts(findings),
        tables=_tables(findings),
        measures=tables.measure_texts,
        settings=summary and tables.setting_texts(summary.best.params),
        figures=figures,
        importance=importance,
        min_trials=MIN_TRIALS,
        max_curves=search_figures.MAX_CURVES,
        methods=methods_paragraph(findings),
        style=_page_file("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return Page(html.lstrip(), figures)


def _figures(findings: Findings, importance: Importance | None) -> dict[str, Figure]:
    winner, figures = findings.winner, {}
    if any(trial.score is not None for trial in findings.trials):
        figures["progress"] = search_figures.progress_figure(findings)
    if any(trial.losses and trial.state != "failed" for trial in findings.trials):
        figures["curves"] = search_figures.curves_figure(findings)
    if importance:
        figures["importance"] = search_figures.importance_figure(importance)
    if winner:
        out_of_fold = (np.array(findings.search.labels), winner.probabilities, findings.classes)
        figures["baselines"] = search_figures.baselines_figure(winner.summary)
        figures["confusion"] = winner_figures.confusion_figure(*out_of_fold)
        figures["roc"] = winner_figures.roc_figure(*out_of_fold, np.array(findings.search.folds))
        figures["calibration"] = winner_figures.calibration_figure(*out_of_fold, winner.calibration_input)
        figures["relevance"] = relevance_figure(winner.relevance)
    return figures


def _tables(findings: Findings) -> dict[str, tables.Table]:
    shown = {
        "cohort": tables.cohort_table(findings),
        "leaderboard": tables.leaderboard(findings),
        "failures": tables.failures_table(findings),
    }
    if findings.winner:
        shown["baselines"] = tables.baselines_table(findings.winner.summary, findings.search.metric)
        shown["subgroups"] = tables.subgroups_table(findings.winner.summary)
    return shown


def _page_file(name: str) -> str:
    return files("adtune.reporting").joinpath("page_files", name).read_text(encoding="utf-8")
