"""What the runs of a search itself and of its tests hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from adtune.evaluation.results import Baseline, FinalTest, Scores, Summary
from adtune.evaluation.summary import nested_scores
from adtune.tracking.mlflow.runs import RunContent, Status
from adtune.tracking.mlflow.trial_content import PARENT_TAG, as_text, points_at, run_name, search_tags
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import STATES, SearchRecord, TrialRecord

DESCRIPTION_TAG = "mlflow.note.content"


def search_run(ledger: Ledger, status: Status, summary: Summary | None) -> RunContent:
    """Scores are logged at the number of trials, so those of a search that was extended come last."""
    search, trials = ledger.search, ledger.trials()
    states = Counter(trial.state for trial in trials)
    tags = search_tags(search) | {"adtune.trials": ", ".join(f"{states[state]} {state}" for state in STATES)}
    values: dict[str, object] = {}
    if summary:
        tags |= {DESCRIPTION_TAG: summary.verdict, "adtune.winner": str(summary.best.number)}
        values = _scores("corrected_", summary.corrected.scores) | _baselines(summary.baselines)
        values |= {f"uncorrected_{name}": summary.best.metrics[name] for name in ("balanced_accuracy", "auc")}
        values["other_searches"] = summary.other_searches
        if nested := nested_scores(ledger):
            values |= _scores("nested_", nested)
    fixed = {name: getattr(search, name) for name in ("space", "metric", "seed", "prune", "cohort")}
    return RunContent(
        key="search",
        name=run_name(search),
        status=status,
        params=as_text({"task": search.task.name} | fixed | {"subjects": len(search.subjects)}),
        tags=tags,
        points=points_at(len(trials), values),
        started=search.started,
        seconds=max([0, *(trial.started + trial.seconds - search.started for trial in trials)]),
    )


def final_test_run(search: SearchRecord, parent: str, test: FinalTest, winner: TrialRecord) -> RunContent:
    """One run for each winner that was tested. Its steps are the openings of the test set."""
    description = f"{test.verdict} Openings of the test set: {test.openings}."
    return RunContent(
        key=f"test of trial {test.trial}",
        name=run_name(search, "final test"),
        status="FINISHED",
        params=as_text(winner.params),
        tags=_test_tags(search, parent, test) | {DESCRIPTION_TAG: description},
        points=points_at(test.openings, _test_values("test_", test) | {"test_openings": test.openings}),
    )


def external_test_run(
    search: SearchRecord, parent: str, name: str, test: FinalTest, winner: TrialRecord
) -> RunContent:
    """A real model that is scored on synthetic scans gives a synthetic result."""
    search = replace(search, synthetic=test.synthetic)
    return RunContent(
        key=f"external {name}",
        name=run_name(search, f"external {name}"),
        status="FINISHED",
        params=as_text(winner.params),
        tags=_test_tags(search, parent, test) | {DESCRIPTION_TAG: test.verdict},
        points=points_at(0, _test_values("external_", test)),
    )


def _test_tags(search: SearchRecord, parent: str, test: FinalTest) -> dict[str, str]:
    return search_tags(search) | {PARENT_TAG: parent, "adtune.tested_trial": str(test.trial)}


def _test_values(prefix: str, test: FinalTest) -> dict[str, object]:
    values = {prefix + name: value for name, value in test.metrics.items()}
    values |= _scores(prefix, test.scores) | _baselines(test.baselines, prefix)
    return values | {f"{prefix}subjects": test.subjects}


def _scores(prefix: str, scores: Scores) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, estimate in (("balanced_accuracy", scores.balanced_accuracy), ("auc", scores.auc)):
        if estimate:
            key = prefix + name
            values |= {key: estimate.value, f"{key}_low": estimate.low, f"{key}_high": estimate.high}
    return values


def _baselines(baselines: Sequence[Baseline], prefix: str = "") -> dict[str, object]:
    return {
        f"{prefix}baseline_{baseline.name}_{name}": estimate.value
        for baseline in baselines
        for name, estimate in vars(baseline.scores).items()
        if estimate
    }
