"""What a search found, worked out from its ledger and cached beside it. No test subject is read."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from adtune.cohorts.records import CV
from adtune.evaluation.context import count_other_searches, relabelled_subjects
from adtune.evaluation.intervals import scores_of
from adtune.evaluation.measures import measure, measure_confusion
from adtune.evaluation.results import Best, Scores, Summary
from adtune.evaluation.verdict import judge_baseline, search_verdict
from adtune.workspace.arrays import read_arrays
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.files import DamagedFile, read_json, reading, replacing
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import TrialRecord, leading_trial

Predictions = dict[str, np.ndarray]  # By baseline


@dataclass(frozen=True)
class _Cached:
    trials: list[int]
    winner: int
    summary: Summary


def summarise(workspace: Workspace, ledger: Ledger) -> Summary | None:
    """None until a trial is complete. The first call for a set of folds fits the baselines."""
    trials = ledger.trials()
    if (winner := ledger.winner(trials)) is None:
        return None
    if (summary := _cached(ledger, trials, winner)) is None:
        file = _baseline_file(workspace, ledger)
        if not (baselines := _read_baselines(file)):
            baselines = _fit_baselines(workspace, ledger)
            with replacing(file) as partial:
                np.savez(partial, allow_pickle=False, **baselines)
        summary = _work_out(workspace, ledger, trials, winner, baselines)
        cached = _Cached([trial.number for trial in trials], winner.number, summary)
        with replacing(_summary_file(ledger)) as partial:
            partial.write_bytes(TypeAdapter(_Cached).dump_json(cached, indent=1))
    return _in_context(workspace, ledger, summary)


def peek_summary(workspace: Workspace, ledger: Ledger) -> Summary | None:
    """Like ``summarise``, but it writes nothing. While the search runs, it fits no baselines either."""
    trials = ledger.trials()
    if (winner := ledger.winner(trials)) is None:
        return None
    if (summary := _cached(ledger, trials, winner)) is None:
        baselines = _read_baselines(_baseline_file(workspace, ledger))
        if not baselines and not ledger.is_running():
            baselines = _fit_baselines(workspace, ledger)
        summary = _work_out(workspace, ledger, trials, winner, baselines)
    return _in_context(workspace, ledger, summary)


def was_summarised(ledger: Ledger) -> bool:
    """Whether no trial has ended since the last summary, as after a search that reached its end."""
    file = _summary_file(ledger)
    with suppress(DamagedFile), reading(file):
        return read_json(file)["trials"] == ledger.trial_numbers()
    return file.exists()


def nested_scores(ledger: Ledger) -> Scores | None:
    outer, search = ledger.nested_predictions(), ledger.search
    return None if outer is None else scores_of(np.array(search.labels), outer, np.array(search.folds))


def _cached(ledger: Ledger, trials: list[TrialRecord], winner: TrialRecord) -> Summary | None:
    with suppress(DamagedFile), reading(_summary_file(ledger)):
        cached = TypeAdapter(_Cached).validate_json(_summary_file(ledger).read_bytes())
        if (cached.trials, cached.winner) == ([trial.number for trial in trials], winner.number):
            return cached.summary
    return None


def _in_context(workspace: Workspace, ledger: Ledger, summary: Summary) -> Summary:
    """With what can change while the search stays as it is, and so is never cached."""
    summary = replace(
        summary,
        other_searches=count_other_searches(workspace, ledger.search),
        relabelled=len(relabelled_subjects(workspace, ledger.search)),
    )
    return replace(summary, verdict=search_verdict(summary, ledger.search.metric))


def _work_out(
    workspace: Workspace, ledger: Ledger, trials: list[TrialRecord], winner: TrialRecord, others: Predictions
) -> Summary:
    from adtune.evaluation.correction import bootstrap, corrected_difference, corrected_score, possibly_best
    from adtune.evaluation.subgroups import subgroups_of

    search = ledger.search
    classes, labels, folds = search.task.classes, np.array(search.labels), np.array(search.folds)
    candidates = [trial for trial in trials if trial.state != "failed"]
    predictions = [ledger.predictions(trial.number)[-1].copy() for trial in candidates]
    top, position = leading_trial(trials) or winner, candidates.index(winner)
    outscored = top.score != winner.score
    draws = bootstrap(
        labels, folds, predictions, search.metric, winner=position, seed=0, picked_pooled=outscored
    )
    baselines = tuple(
        judge_baseline(
            name, scores_of(labels, theirs, folds), corrected_difference(draws, theirs), search.metric
        )
        for name, theirs in others.items()
    )
    complete = [index for index, trial in enumerate(candidates) if trial.state == "complete"]
    close = [candidates[index].number for index in possibly_best(draws, complete)]
    slices = measure_confusion(winner.slice_confusion, classes) if winner.slice_confusion else None
    people = load_cohort(workspace, search.cohort).task(search.task, CV)
    return Summary(
        synthetic=search.synthetic,
        subjects=len(labels),
        best=Best(winner.number, winner.params, measure(labels, draws.best, classes, folds), slices),
        corrected=corrected_score(draws),
        baselines=baselines,
        ties=tuple(number for number in close if number != winner.number),
        subgroups=subgroups_of(people, draws.best, folds),
        outscored_by=top.number if outscored else None,
    )


def _fit_baselines(workspace: Workspace, ledger: Ledger) -> Predictions:
    from adtune.evaluation.baselines import coarse_voxels, cross_validate, gather_evidence

    cohort = load_cohort(workspace, ledger.search.cohort)
    people = cohort.task(ledger.search.task, CV)
    evidence = gather_evidence([people], (coarse_voxels(cohort.read(scan)) for scan in people.scans))
    return cross_validate(evidence, people.labels, np.array(ledger.search.folds))


def _read_baselines(file: Path) -> Predictions:
    with suppress(DamagedFile), reading(file):
        return read_arrays(file)
    return {}


def _baseline_file(workspace: Workspace, ledger: Ledger) -> Path:
    """Searches on the same folds share one."""
    search = ledger.search
    folds = hashlib.sha256(bytes(search.folds)).hexdigest()[:16]
    return workspace.root / "baselines" / f"{search.cohort}-{search.task.name}-{folds}.npz"


def _summary_file(ledger: Ledger) -> Path:
    return ledger.folder / "summary.json"
