"""The report's tables. No cell holds a subject's identifier or a scan's path."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adtune.evaluation.measures import Metrics
from adtune.evaluation.results import Estimate, Summary
from adtune.keys import Value
from adtune.reporting.content import ReportContent
from adtune.reporting.drawing import sentence_case
from adtune.reporting.importance import varied_keys
from adtune.workspace.searches.records import Params, TrialRecord, ranked
from adtune.workspace.searches.redaction import redacted, shown_params

UNDEFINED = "undefined"
NOT_GIVEN = "not given"


@dataclass(frozen=True)
class Cell:
    """``aside`` follows the text in a quieter type. ``order`` is what a sortable column sorts it by."""

    text: str
    aside: str = ""
    order: float | None = None
    style: str = ""


@dataclass(frozen=True)
class HtmlTable:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def cohort_table(content: ReportContent) -> HtmlTable:
    people = content.people
    groups = [people.labels == label for label in range(len(content.classes))]
    groups.append(np.ones(len(people.labels), bool))
    rows = [
        [
            Cell(name),
            Cell(str(members.sum())),
            Cell(str(members[people.scan_subjects].sum())),
            _ages(people.ages[members]),
            _women(people.sexes[members]),
            _sites(people.sites[members]),
        ]
        for name, members in zip([*content.classes, "All"], groups, strict=True)
    ]
    return HtmlTable(("Diagnosis", "Subjects", "Scans", "Age, mean ± SD", "Female", "Sites"), rows)


def baselines_table(summary: Summary, metric: str) -> HtmlTable:
    deciding, title = ("auc", "AUC") if metric == "auc" else ("balanced_accuracy", "balanced accuracy")
    network = summary.corrected.scores
    rows = [[Cell(summary.corrected.title, style="lead"), _estimate(network.balanced_accuracy)]]
    rows[0] += [_estimate(network.auc), Cell(""), Cell("")]
    rows += [
        [
            Cell(sentence_case(baseline.title)),
            _estimate(baseline.scores.balanced_accuracy),
            _estimate(baseline.scores.auc),
            _estimate(getattr(baseline.difference, deciding), sign="+"),
            Cell(baseline.outcome, style="good" if baseline.outcome == "better" else "doubtful"),
        ]
        for baseline in summary.baselines
    ]
    return HtmlTable(
        ("Model", "Balanced accuracy", "AUC", f"Network's lead in {title}", "The network is"), rows
    )


def subgroups_table(summary: Summary) -> HtmlTable:
    rows = [
        [
            Cell(sentence_case(subgroup.factor)),
            Cell(subgroup.group, style="free"),
            Cell(str(subgroup.subjects)),
            _estimate(subgroup.scores.balanced_accuracy),
            _estimate(subgroup.scores.auc),
        ]
        for subgroup in summary.subgroups
    ]
    return HtmlTable(("By", "Group", "Subjects", "Balanced accuracy", "AUC"), rows)


def leaderboard(content: ReportContent) -> HtmlTable:
    trials = ranked(content.trials)
    keys = varied_keys(trials)
    standings = {}
    if content.winner:
        summary = content.winner.summary
        standings = dict.fromkeys(summary.ties, "tied") | {summary.best.number: "winner"}
    rows = [
        [
            *_trial_cells(trial, standings.get(trial.number, trial.state)),
            *(_setting(shown_params(trial.params).get(key)) for key in keys),
        ]
        for trial in trials
    ]
    return HtmlTable(
        ("Trial", "State", sentence_case(content.metric_title), "Folds", "Epochs", "Seconds", *keys), rows
    )


def failures_table(content: ReportContent) -> HtmlTable:
    numbers = defaultdict(list)
    for trial in content.trials:
        if trial.state == "failed":
            numbers[redacted(trial.reason or "", content.search.subjects)].append(str(trial.number))
    rows = [
        [Cell(", ".join(each), style="free"), Cell(reason, style="free")] for reason, each in numbers.items()
    ]
    return HtmlTable(("Failed trials", "Reason"), rows)


def measure_texts(metrics: Metrics) -> dict[str, str]:
    titles = {"auc": "AUC", "SEN": "sensitivity", "SPEC": "specificity", "Precision": "precision"}
    return {
        titles.get(name, name.replace("_", " ")): UNDEFINED if value is None else f"{value:.3f}"
        for name, value in metrics.items()
        if name not in ("confusion", "BalancedAccuracy")
    }


def setting_texts(params: Params) -> dict[str, str]:
    return {key: _setting_text(value) for key, value in shown_params(params).items()}


def _setting_text(value: Value) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _trial_cells(trial: TrialRecord, standing: str) -> list[Cell]:
    folds = [score for score in trial.fold_scores if score is not None]
    return [
        Cell(str(trial.number), order=trial.number),
        Cell(standing, style=standing),
        Cell(UNDEFINED, style="quiet")
        if trial.score is None
        else Cell(f"{trial.score:.3f}", order=trial.score),
        Cell(f"{min(folds):.2f} to {max(folds):.2f}", order=min(folds)) if folds else Cell(""),
        Cell(str(trial.epochs), order=trial.epochs),
        Cell(f"{trial.seconds:.1f}", order=trial.seconds),
    ]


def _setting(value: Value | None) -> Cell:
    if value is None:
        return Cell("")
    return Cell(value) if isinstance(value, str) else Cell(_setting_text(value), order=value)


def _estimate(estimate: Estimate | None, sign: str = "") -> Cell:
    if estimate is None:
        return Cell(UNDEFINED, style="quiet")
    value, low, high = (
        f"{number:{sign}z.3f}".replace("-", "\N{MINUS SIGN}")
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return Cell(value, "" if low == high else f"{low} to {high}")


def _ages(ages: np.ndarray) -> Cell:
    known = ages[~np.isnan(ages)]
    if not len(known):
        return Cell(NOT_GIVEN, style="quiet")
    spread = f" ± {known.std(ddof=1):.1f}" if len(known) > 1 else ""
    return Cell(f"{known.mean():.1f}{spread}", _unknown(len(ages) - len(known)))


def _women(sexes: np.ndarray) -> Cell:
    """A code such as 1 or 2 could stand for either."""
    known = sexes[np.isin(sexes, ("F", "M"))]
    if not len(known):
        return Cell("coded, not F or M" if any(sexes) else NOT_GIVEN, style="quiet")
    return Cell(f"{np.sum(known == 'F')} ({np.mean(known == 'F'):.0%})", _unknown(len(sexes) - len(known)))


def _sites(sites: np.ndarray) -> Cell:
    known = set(sites.tolist()) - {""}
    return Cell(str(len(known))) if known else Cell(NOT_GIVEN, style="quiet")


def _unknown(count: int) -> str:
    return f"{count} unknown" if count else ""
