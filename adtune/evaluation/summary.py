"""What a search found, worked out from its ledger and cached beside it. No test subject is read."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from adtune.cohorts.records import CV
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.evaluation.intervals import scores_of
from adtune.evaluation.measures import measure, measure_confusion
from adtune.evaluation.results import Best, Scores, Summary
from adtune.evaluation.verdict import compare_with_baseline, search_verdict
from adtune.workspace.arrays import read_arrays, write_arrays
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.files import DamagedFile, read_json, reading, replacing
from adtune.workspace.root import Workspace
from adtune.workspace.searches.changed_labels import relabelled_subjects
from adtune.workspace.searches.ledger import Ledger, search_folders
from adtune.workspace.searches.records import SearchRecord, TrialRecord

Predictions = dict[str, np.ndarray]  # By baseline

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Cached:
    trials: list[int]
    winner: int
    summary: Summary


def summarise(workspace: Workspace, ledger: Ledger, *, read_only: bool = False) -> Summary | None:
    """None until a trial is complete. The first call for a set of folds fits the baselines.

    With ``read_only``, nothing is cached, and no baselines are fitted while the search runs.
    """
    trials = ledger.trials()
    if (winner := ledger.winner(trials)) is None:
        return None
    if (summary := _cached(ledger, trials, winner)) is None:
        baselines = _baselines(workspace, ledger, read_only=read_only)
        summary = _compute(workspace, ledger, trials, winner, baselines)
        if not read_only:
            cached = _Cached([trial.number for trial in trials], winner.number, summary)
            with replacing(_summary_file(ledger)) as partial:
                partial.write_bytes(TypeAdapter(_Cached).dump_json(cached, indent=1))
    # These can change while the search stays as it is, and so are never cached.
    summary = replace(
        summary,
        other_searches=_count_other_searches(workspace, ledger.search),
        relabelled=len(relabelled_subjects(workspace, ledger.search)),
    )
    return replace(summary, verdict=search_verdict(summary, ledger.search.metric))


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


def _count_other_searches(workspace: Workspace, search: SearchRecord) -> int:
    """Those that have run a trial of the same task on any of its subjects, under whatever ids."""

    @cache
    def ids_and_scans(fingerprint: str) -> set[str]:
        scans = load_cohort(workspace, fingerprint).task(search.task, CV).scans
        return {subject_key(scan.subject) for scan in scans} | {scan.digest for scan in scans}

    def shares_subjects(other: SearchRecord) -> bool:
        same = other.cohort == search.cohort
        return same or not ids_and_scans(other.cohort).isdisjoint(ids_and_scans(search.cohort))

    count = 0
    for folder in search_folders(workspace):
        try:
            ledger = Ledger(folder)
            if folder.name != search.name and ledger.search.task == search.task and ledger.trial_numbers():
                count += shares_subjects(ledger.search)
        except DamagedFile as error:  # It must not cost this search its result.
            log.warning(f"The search '{folder.name}' is counted as one on the same subjects. {error}")
            count += 1
    return count


def _compute(
    workspace: Workspace, ledger: Ledger, trials: list[TrialRecord], winner: TrialRecord, others: Predictions
) -> Summary:
    from adtune.evaluation.correction import bootstrap, corrected_difference, corrected_score, possibly_best
    from adtune.evaluation.subgroups import subgroups_of

    search = ledger.search
    classes, labels, folds = search.task.classes, np.array(search.labels), np.array(search.folds)
    candidates = [trial for trial in trials if trial.state != "failed"]
    predictions = [ledger.predictions(trial.number)[-1].copy() for trial in candidates]
    position, better = candidates.index(winner), ledger.best_without_weights(trials)
    draws = bootstrap(
        labels, folds, predictions, search.metric, winner=position, seed=0, picked_pooled=bool(better)
    )
    baselines = tuple(
        compare_with_baseline(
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
        outscored_by=better.number if better else None,
    )


def _baselines(workspace: Workspace, ledger: Ledger, *, read_only: bool) -> Predictions:
    """Searches on the same folds share one cache of them."""
    search = ledger.search
    folds = hashlib.sha256(bytes(search.folds)).hexdigest()[:16]
    file = workspace.root / "baselines" / f"{search.cohort}-{search.task.name}-{folds}.npz"
    with suppress(DamagedFile), reading(file):
        if cached := read_arrays(file):
            return cached
    if read_only and ledger.is_running():
        return {}
    from adtune.evaluation.baselines import baseline_inputs, coarse_voxels, cross_validate

    cohort = load_cohort(workspace, search.cohort)
    people = cohort.task(search.task, CV)
    inputs = baseline_inputs([people], (coarse_voxels(cohort.read(scan)) for scan in people.scans))
    predictions = cross_validate(inputs, people.labels, np.array(search.folds))
    if not read_only:
        write_arrays(file, predictions)
    return predictions


def _summary_file(ledger: Ledger) -> Path:
    return ledger.folder / "summary.json"
