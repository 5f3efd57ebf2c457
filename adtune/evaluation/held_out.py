"""Scoring a search's winner, and the baselines beside it, on subjects that the search never saw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from adtune.cohorts.records import CV, Note, TaskCohort
from adtune.errors import InputError
from adtune.evaluation.intervals import paired_difference, scores_of
from adtune.evaluation.measures import measure, measure_confusion
from adtune.evaluation.model import Model, load_model
from adtune.evaluation.results import Baseline, FinalTest
from adtune.evaluation.subgroups import subgroups_of
from adtune.evaluation.verdict import held_out_verdict, judge_baseline
from adtune.metrics import by_subject, confusion
from adtune.workspace.cohort_store import StoredCohort, load_cohort
from adtune.workspace.files import replacing
from adtune.workspace.ledger import Ledger
from adtune.workspace.openings import count_openings
from adtune.workspace.root import Workspace


@dataclass(frozen=True)
class SubjectPrediction:
    """``probabilities`` is the mean of what ``predict`` gives for ``scans``."""

    subject: str
    diagnosis: str
    label: str
    probabilities: dict[str, float]
    scans: tuple[str, ...]


@dataclass(frozen=True)
class Evaluation(FinalTest):
    """A test with each subject's result, which is for the user alone and is not kept."""

    predictions: tuple[SubjectPrediction, ...]
    skipped: tuple[Note, ...] = ()


@dataclass(frozen=True)
class ScoredScan:
    probabilities: np.ndarray  # (classes,)
    slices: np.ndarray  # (slices, classes)
    voxels: np.ndarray  # for the linear baseline


def keep_test(evaluation: Evaluation, file: Path) -> None:
    """Without the subjects' own results."""
    kept = FinalTest(**{field.name: getattr(evaluation, field.name) for field in fields(FinalTest)})
    with replacing(file) as partial:
        partial.write_bytes(TypeAdapter(FinalTest).dump_json(kept, indent=1))


def read_test(file: Path) -> FinalTest:
    return TypeAdapter(FinalTest).validate_json(file.read_bytes())


def finished_model(workspace: Workspace, ledger: Ledger) -> Model:
    if ledger.is_running():
        raise InputError(
            f"The search '{ledger.search.name}' is still running. Evaluate it once it has ended."
        )
    return load_model(workspace, ledger)


def score_scan(model: Model, volume: np.ndarray) -> ScoredScan:
    from adtune.evaluation.baselines import coarse_voxels

    return ScoredScan(*model.score(volume), coarse_voxels(volume))


def judge(
    workspace: Workspace,
    ledger: Ledger,
    model: Model,
    people: TaskCohort,
    scored: Sequence[ScoredScan],
    *,
    external: bool,
    synthetic: bool,
) -> Evaluation:
    """``scored`` follows ``people.scans``. Any opening must be on record by now."""
    search, classes = ledger.search, model.classes
    cohort = load_cohort(workspace, search.cohort)
    probabilities = by_subject(np.array([scan.probabilities for scan in scored]), people.scan_subjects)
    scores = scores_of(people.labels, probabilities)
    baselines = _baselines(ledger, cohort, people, (scan.voxels for scan in scored), probabilities)
    slice_metrics = None
    if model.settings.architecture.model != "cnn3d":
        slice_labels = np.repeat(people.labels[people.scan_subjects], len(scored[0].slices))
        slices = np.concatenate([scan.slices for scan in scored])
        slice_metrics = measure_confusion(confusion(slice_labels, slices), classes)
    subjects = len(people.subjects)
    return Evaluation(
        name=search.name,
        task=search.task,
        trial=model.card.trial,
        synthetic=synthetic or search.synthetic,
        external=external,
        subjects=subjects,
        scans=len(scored),
        metrics=measure(people.labels, probabilities, classes),
        slice_metrics=slice_metrics,
        scores=scores,
        baselines=baselines,
        subgroups=subgroups_of(people, probabilities),
        openings=count_openings(workspace, cohort),
        verdict=held_out_verdict(scores, baselines, search.metric, subjects=subjects, synthetic=synthetic),
        predictions=_predictions(people, probabilities, classes),
    )


def _baselines(
    ledger: Ledger, cohort: StoredCohort, people: TaskCohort, voxels: Iterable[np.ndarray], ours: np.ndarray
) -> tuple[Baseline, ...]:
    """Each is fitted on all the cross-validation subjects.

    One that gives everybody the same answer, as for sites that it never saw, is left out: beating it
    would not show that the network reads more than the site.
    """
    from adtune.evaluation.baselines import coarse_voxels, gather_evidence, predict_baselines

    known = cohort.task(ledger.search.task, CV)
    known_voxels = (coarse_voxels(cohort.read(scan)) for scan in known.scans)
    evidence = gather_evidence([known, people], chain(known_voxels, voxels))
    train, new = np.split(np.arange(len(evidence.ages)), [len(known.subjects)])
    labels, metric = people.labels, ledger.search.metric
    return tuple(
        judge_baseline(name, scores_of(labels, theirs), paired_difference(labels, ours, theirs), metric)
        for name, theirs in predict_baselines(evidence, train, known.labels, new).items()
        if name == "chance" or not np.allclose(theirs, theirs[0], rtol=0, atol=1e-12)
    )


def _predictions(
    people: TaskCohort, probabilities: np.ndarray, classes: Sequence[str]
) -> tuple[SubjectPrediction, ...]:
    sources: dict[str, list[str]] = {subject: [] for subject in people.subjects}
    for scan in people.scans:
        sources[scan.subject].append(scan.source)
    return tuple(
        SubjectPrediction(
            subject=subject,
            diagnosis=classes[label],
            label=classes[row.argmax()],
            probabilities=dict(zip(classes, row.tolist(), strict=True)),
            scans=tuple(sources[subject]),
        )
        for subject, label, row in zip(people.subjects, people.labels, probabilities, strict=True)
    )
