"""Scoring a search's model on another labelled cohort."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from adtune.cohorts.identity.same_person import Gallery
from adtune.cohorts.matching.collection import Collection
from adtune.cohorts.preparation.steps import PreparedScan
from adtune.cohorts.records import LabelledScan, Note, TaskCohort, refuse, task_cohort
from adtune.cohorts.splits.leakage import find_copies, people_twice
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.errors import InputError
from adtune.evaluation.held_out import ScoredScan, build_evaluation, score_scan
from adtune.evaluation.stored_tests import Evaluation, external_tests, save_test, with_todays_openings
from adtune.inference.model import Model
from adtune.inference.prediction import Predictor, apply_to_files
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import SearchRecord
from adtune.workspace.sketches import ScanQuery, descriptors_of


def validate_externally(
    workspace: Workspace,
    ledger: Ledger,
    model: Model,
    collection: Collection,
    *,
    skip_unusable: bool,
    deliver: Callable[[Evaluation], None],
) -> Evaluation:
    """A training subject is refused, by id or by scan. A sealed one is scored, and counts as an opening.

    ``deliver`` writes the result out. If anything fails before it has, no opening is spent.
    """
    search = ledger.search
    listed = task_cohort(collection.scans, search.task)
    _check_subjects(listed, search)
    predictor = Predictor.of(model, workspace, ledger, "evaluate --on")

    def work(_: Path, scan: PreparedScan) -> tuple[ScoredScan, ScanQuery, bool]:
        return score_scan(model, scan.volume), predictor.query(scan), scan.synthetic

    paths = [Path(scan.source) for scan in listed.scans]
    done, unusable = apply_to_files(model, work, paths, skip_unusable=skip_unusable)
    scans = [listed.scans[index] for index in done]
    scored, queries, synthetic = zip(*done.values(), strict=True)
    signatures = np.array([query.signature for query in queries])
    copies = find_copies(scans, signatures)[1]
    refuse(_trained_on(model, scans, queries) + copies + _listed_twice(model, scans, queries, copies))

    people = task_cohort(scans, search.task)
    is_synthetic = collection.synthetic or any(synthetic)
    evaluation = build_evaluation(
        workspace, ledger, model, people, scored, external=True, synthetic=is_synthetic
    )
    opening = predictor.opening
    file = ledger.external_test_file(model.card.trial, _digest(people, signatures))
    evaluation = replace(evaluation, skipped=(*collection.skipped, *unusable), repeated=file.exists())
    with opening.rollback_on_error(file):
        if not evaluation.repeated:
            opening.record_subjects(people.subjects)
            opening.record_scans(queries)
        evaluation = with_todays_openings(workspace, ledger, evaluation)
        if not evaluation.repeated or not external_tests(ledger)[file.stem].predictions:
            save_test(evaluation, file)
        deliver(evaluation)
    return evaluation


def _trained_on(model: Model, scans: Sequence[LabelledScan], queries: Sequence[ScanQuery]) -> list[Note]:
    return [
        Note(
            scan.source, f"the model trained on this person, under another id than {scan.subject}. Remove it."
        )
        for scan, known in zip(scans, model.trained_on(queries), strict=True)
        if known
    ]


def _listed_twice(
    model: Model, scans: Sequence[LabelledScan], queries: Sequence[ScanQuery], reported: Sequence[Note]
) -> list[Note]:
    """The scans are compared with each other by how they differ from the training cohort's median."""
    if not (trained := model.load_training_scans()) or not (known := trained.gallery):
        return []
    gallery = Gallery.of(known.median, descriptors_of(queries, known), [scan.subject for scan in scans])
    return people_twice(scans, gallery.matches_within(), reported)


def _digest(people: TaskCohort, signatures: np.ndarray) -> str:
    """It follows from what decides the result, so a repeat is known and any other is kept beside it."""
    facts = (signatures, people.scan_subjects, people.labels, people.ages, people.sexes, people.sites)
    return hashlib.sha256(b"".join(each.tobytes() for each in facts)).hexdigest()[:8]


def _check_subjects(people: TaskCohort, search: SearchRecord) -> None:
    if not people.subjects:
        raise InputError(f"No subject in the table has a diagnosis of the task {search.task.name}.")
    trained = set(map(subject_key, search.subjects))
    reason = "the model trained on this subject. Remove them, or rename them if this is another person."
    refuse(Note(subject, reason) for subject in people.subjects if subject_key(subject) in trained)
