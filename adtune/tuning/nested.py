"""Nested cross-validation: a whole search inside each fold, scored on subjects that it never saw."""

import logging
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adtune.cohorts.records import task_cohort
from adtune.errors import InputError, RunError
from adtune.metrics import by_subject
from adtune.preprocessing.filters import apply_filter
from adtune.settings import Settings
from adtune.tuning.run import SearchJob, inputs_of, run_search
from adtune.tuning.search.continuing import continuing, folds_of
from adtune.tuning.search.controller import Controller
from adtune.tuning.search.listeners import Listener
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import SearchRecord

log = logging.getLogger(__name__)


def inner_records(search: SearchRecord, job: SearchJob) -> list[SearchRecord]:
    """For each fold, the same search over the other folds' subjects, in new folds."""
    scans = job.cohort.task(search.task, "cv").scans
    records = []
    for fold in range(search.fold_count):
        held_out = set(_held_out(search, fold).subjects)
        rest = task_cohort([scan for scan in scans if scan.subject not in held_out], search.task)
        try:
            folds = folds_of(rest, search.seed, search.fold_count)
        except InputError as error:
            raise InputError(f"--nested leaves out one fold of the subjects. {error}") from None
        records.append(
            replace(
                search,
                name=f"{search.name}-fold-{fold + 1}",
                id=uuid.uuid4().hex,
                subjects=list(rest.subjects),
                labels=rest.labels.tolist(),
                folds=folds,
            )
        )
    return records


def run_nested(ledger: Ledger, job: SearchJob, listeners: Sequence[Listener]) -> None:
    """Leaves the outer predictions in the ledger, unless time runs out first."""
    search = ledger.search
    predictions = np.zeros((len(search.subjects), max(search.labels) + 1))
    for fold, record in enumerate(inner_records(search, job)):
        with continuing(ledger.folder / "nested" / str(fold + 1), record, trials=search.trials) as inner:
            if time.monotonic() < job.deadline:
                run_search(inner, job, listeners)
            if not _is_finished(inner, job):
                log.info("The time ran out before the nested score. The same command continues.")
                return
            predictions[np.array(search.folds) == fold] = _predict(inner, _held_out(search, fold), job)
    ledger.save_nested_predictions(predictions)


def _is_finished(inner: Ledger, job: SearchJob) -> bool:
    return Controller(inner, job.space, sampler=job.sampler).next_trial() is None


def _held_out(search: SearchRecord, fold: int) -> SearchRecord:
    own = [index for index, each in enumerate(search.folds) if each == fold]
    return replace(
        search,
        subjects=[search.subjects[index] for index in own],
        labels=[search.labels[index] for index in own],
        folds=[fold] * len(own),
    )


def _predict(inner: Ledger, held_out: SearchRecord, job: SearchJob) -> np.ndarray:
    """(subjects, classes), by the fold ensemble of the inner search's winner."""
    from adtune.training.ensemble import Ensemble

    if (winner := inner.winner()) is None:
        raise RunError(f"No trial of the inner search '{inner.search.name}' is complete. Raise --trials.")
    objective, scans = inputs_of(held_out, job)
    settings = Settings.from_params(winner.params)
    ensemble = Ensemble(settings, scans.shape, objective.classes, inner.weights(winner.number))
    filtered = (apply_filter(scans.read(index), settings.filter) for index in range(scans.count))
    by_scan = np.concatenate([ensemble.probabilities(scan[None]).mean(axis=0) for scan in filtered])
    return by_subject(by_scan, objective.scan_subjects)
