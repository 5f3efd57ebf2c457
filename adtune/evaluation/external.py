"""Scoring a search's winner on another labelled cohort."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from adtune.cohorts.collection import Collection
from adtune.cohorts.leakage import find_copies
from adtune.cohorts.recipe import PreparedScan
from adtune.cohorts.records import Note, TaskCohort, refuse, task_cohort
from adtune.cohorts.subjects import subject_key
from adtune.errors import InputError
from adtune.evaluation.held_out import (
    Evaluation,
    ScoredScan,
    finished_model,
    judge,
    keep_test,
    read_test,
    score_scan,
)
from adtune.evaluation.prediction import apply_to_files
from adtune.evaluation.results import FinalTest
from adtune.workspace.ledger import Ledger
from adtune.workspace.ledger_records import SearchRecord
from adtune.workspace.openings import Opening
from adtune.workspace.root import Workspace
from adtune.workspace.sketches import sketch

_FOLDER = "external"


def validate_externally(
    workspace: Workspace, ledger: Ledger, collection: Collection, *, skip_unusable: bool
) -> Evaluation:
    """A training subject is refused, by id or by scan. A sealed one is scored, and counts as an opening."""
    search, model = ledger.search, finished_model(workspace, ledger)
    listed = task_cohort(collection.scans, search.task)
    _check_subjects(listed, search)

    def work(_: Path, scan: PreparedScan) -> tuple[ScoredScan, np.ndarray, bool]:
        return score_scan(model, scan.volume), scan.signature, scan.synthetic

    paths = [Path(scan.source) for scan in listed.scans]
    done, unusable = apply_to_files(model, work, paths, skip_unusable=skip_unusable)
    scans = [listed.scans[index] for index in done]
    scored, signatures, synthetic = zip(*done.values(), strict=True)
    sketches = sketch(np.array(signatures))
    trained = [
        Note(scan.source, f"the model trained on this scan, under another id than {scan.subject}. Remove it.")
        for scan, known in zip(scans, model.trained_on(sketches), strict=True)
        if known
    ]
    refuse(trained + find_copies(scans, np.array(signatures))[1])

    people = task_cohort(scans, search.task)
    opening = Opening(workspace, "evaluate --on", [search.name])
    opening.reach_subjects(people.subjects)
    opening.reach_scans(sketches)
    evaluation = judge(
        workspace,
        ledger,
        model,
        people,
        scored,
        external=True,
        synthetic=collection.synthetic or any(synthetic),
    )
    name = _name(model.card.trial, people, np.array(signatures))
    keep_test(evaluation, ledger.folder / _FOLDER / f"{name}.json")
    return replace(evaluation, skipped=(*collection.skipped, *unusable))


def load_external_tests(ledger: Ledger) -> dict[str, FinalTest]:
    """Every kept result, by its name."""
    return {file.stem: read_test(file) for file in sorted((ledger.folder / _FOLDER).glob("[!.]*.json"))}


def _name(trial: int, people: TaskCohort, signatures: np.ndarray) -> str:
    """It follows from what decides the result, so a repeat replaces it and any other is kept beside it."""
    facts = (signatures, people.scan_subjects, people.labels, people.ages, people.sexes, people.sites)
    digest = hashlib.sha256(b"".join(each.tobytes() for each in facts))
    return f"trial-{trial}-{digest.hexdigest()[:8]}"


def _check_subjects(people: TaskCohort, search: SearchRecord) -> None:
    if not people.subjects:
        raise InputError(f"No subject in the table has a diagnosis of the task {search.task}.")
    trained = set(map(subject_key, search.subjects))
    reason = "the model trained on this subject. Remove them, or rename them if this is another person."
    refuse(Note(subject, reason) for subject in people.subjects if subject_key(subject) in trained)
