"""What a search found, worked out from its ledger and kept beside it. No test subject is read."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from adtune.cohorts.records import CV
from adtune.evaluation.measures import measure, measure_confusion
from adtune.evaluation.results import Best, Summary
from adtune.evaluation.verdict import judge_baseline, search_verdict
from adtune.tasks import classes_of
from adtune.workspace.cohort_store import load_cohort
from adtune.workspace.files import replacing
from adtune.workspace.ledger import Ledger
from adtune.workspace.ledger_records import TrialRecord, leading_trial
from adtune.workspace.root import Workspace


@dataclass(frozen=True)
class _Kept:
    trials: list[int]
    summary: Summary


def summarise(workspace: Workspace, ledger: Ledger) -> Summary | None:
    """None until a trial is complete. The first call for a set of folds fits the baselines."""
    trials = ledger.trials()
    winner = leading_trial(trials)
    summary = cached_summary(ledger)
    if summary is None and winner is not None:
        if not _baseline_file(workspace, ledger).exists():
            _fit_baselines(workspace, ledger)
        summary = _work_out(workspace, ledger, trials, winner)
        kept = _Kept([trial.number for trial in trials], summary)
        with replacing(_summary_file(ledger)) as partial:
            partial.write_bytes(TypeAdapter(_Kept).dump_json(kept, indent=1))
    return summary


def peek_summary(workspace: Workspace, ledger: Ledger) -> Summary | None:
    """Like ``summarise``, but it writes nothing, and leaves out baselines that are not fitted yet."""
    trials = ledger.trials()
    winner = leading_trial(trials)
    if winner is None:
        return None
    return cached_summary(ledger) or _work_out(workspace, ledger, trials, winner)


def cached_summary(ledger: Ledger) -> Summary | None:
    """The kept summary, unless a trial has ended since."""
    if not _summary_file(ledger).exists():
        return None
    kept = TypeAdapter(_Kept).validate_json(_summary_file(ledger).read_bytes())
    return kept.summary if kept.trials == [trial.number for trial in ledger.trials()] else None


def _work_out(
    workspace: Workspace, ledger: Ledger, trials: list[TrialRecord], winner: TrialRecord
) -> Summary:
    from adtune.evaluation.correction import bootstrap, corrected_difference, corrected_score, possibly_best
    from adtune.evaluation.intervals import scores_of
    from adtune.evaluation.subgroups import subgroups_of

    search = ledger.search
    classes, labels = classes_of(search.task), np.array(search.labels)
    candidates = [trial for trial in trials if trial.state != "failed"]
    predictions = [ledger.predictions(trial.number)[-1].copy() for trial in candidates]
    draws = bootstrap(labels, predictions, search.metric, winner=candidates.index(winner), seed=0)
    corrected = corrected_score(draws)
    baselines = tuple(
        judge_baseline(name, scores_of(labels, theirs), corrected_difference(draws, theirs), search.metric)
        for name, theirs in _read_baselines(workspace, ledger).items()
    )
    complete = [index for index, trial in enumerate(candidates) if trial.state == "complete"]
    close = [candidates[index].number for index in possibly_best(draws, complete)]
    slices = measure_confusion(winner.slice_confusion, classes) if winner.slice_confusion else None
    return Summary(
        synthetic=search.synthetic,
        subjects=len(labels),
        best=Best(winner.number, winner.params, measure(labels, draws.best, classes), slices),
        corrected=corrected,
        baselines=baselines,
        ties=tuple(number for number in close if number != winner.number),
        subgroups=subgroups_of(load_cohort(workspace, search.cohort).task(search.task, CV), draws.best),
        verdict=search_verdict(
            corrected, baselines, search.metric, subjects=len(labels), synthetic=search.synthetic
        ),
    )


def _fit_baselines(workspace: Workspace, ledger: Ledger) -> None:
    from adtune.evaluation.baselines import coarse_voxels, cross_validate, gather_evidence

    cohort = load_cohort(workspace, ledger.search.cohort)
    people = cohort.task(ledger.search.task, CV)
    evidence = gather_evidence([people], (coarse_voxels(cohort.read(scan)) for scan in people.scans))
    predictions = cross_validate(evidence, people.labels, np.array(ledger.search.folds))
    with replacing(_baseline_file(workspace, ledger)) as partial:
        np.savez(partial, allow_pickle=False, **predictions)


def _read_baselines(workspace: Workspace, ledger: Ledger) -> dict[str, np.ndarray]:
    if not _baseline_file(workspace, ledger).exists():
        return {}
    with np.load(_baseline_file(workspace, ledger)) as stored:
        return dict(stored)


def _baseline_file(workspace: Workspace, ledger: Ledger) -> Path:
    """Searches on the same folds share one."""
    search = ledger.search
    folds = hashlib.sha256(bytes(search.folds)).hexdigest()[:16]
    return workspace.root / "baselines" / f"{search.cohort}-{search.task}-{folds}.npz"


def _summary_file(ledger: Ledger) -> Path:
    return ledger.folder / "summary.json"
