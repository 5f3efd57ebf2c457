"""Scoring a search's winner, and the baselines beside it, on subjects that the search never saw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from adtune.cohorts.records import CV, TaskCohort
from adtune.evaluation.confounding import confounders_of
from adtune.evaluation.intervals import paired_difference, scores_of
from adtune.evaluation.measures import measure, measure_confusion
from adtune.evaluation.results import Baseline
from adtune.evaluation.stored_tests import Evaluation, SubjectPrediction
from adtune.evaluation.subgroups import subgroups_of
from adtune.evaluation.verdict import compare_with_baseline, held_out_verdict
from adtune.inference.model import Model
from adtune.metrics import by_subject, confusion
from adtune.training.families import FAMILIES
from adtune.workspace.cohorts.store import StoredCohort, load_cohort
from adtune.workspace.openings import count_openings
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger


@dataclass(frozen=True)
class ScoredScan:
    probabilities: np.ndarray  # (classes,)
    slices: np.ndarray  # (slices, classes)
    voxels: np.ndarray  # for the linear baseline


def score_scan(model: Model, volume: np.ndarray) -> ScoredScan:
    from adtune.evaluation.baselines import coarse_voxels

    return ScoredScan(*model.score(volume), coarse_voxels(volume))


def build_evaluation(
    workspace: Workspace,
    ledger: Ledger,
    model: Model,
    people: TaskCohort,
    scored: Sequence[ScoredScan],
    *,
    external: bool,
    synthetic: bool,
) -> Evaluation:
    """``scored`` follows ``people.scans``. The caller records the opening, and counts it in."""
    search, classes = ledger.search, model.classes
    cohort = load_cohort(workspace, search.cohort)
    probabilities = by_subject(np.array([scan.probabilities for scan in scored]), people.scan_subjects)
    scores = scores_of(people.labels, probabilities)
    baselines = _baselines(ledger, cohort, people, (scan.voxels for scan in scored), probabilities)
    slice_metrics = None
    if FAMILIES[model.settings.architecture.model].sliced:
        slice_labels = np.repeat(people.labels[people.scan_subjects], len(scored[0].slices))
        slices = np.concatenate([scan.slices for scan in scored])
        slice_metrics = measure_confusion(confusion(slice_labels, slices), classes)
    verdict = held_out_verdict(
        scores,
        baselines,
        search.metric,
        subjects=len(people.subjects),
        synthetic=synthetic,
        confounders=confounders_of(people if external else cohort.task(search.task, CV), len(classes)),
    )
    return Evaluation(
        name=search.name,
        task=search.task.name,
        trial=model.card.trial,
        model=replace(model.name, tested=True),
        synthetic=synthetic or search.synthetic,
        external=external,
        subjects=len(people.subjects),
        scans=len(scored),
        metrics=measure(people.labels, probabilities, classes),
        slice_metrics=slice_metrics,
        scores=scores,
        baselines=baselines,
        subgroups=subgroups_of(people, probabilities),
        openings=count_openings(workspace, cohort),
        verdict=verdict,
        predictions=_predictions(people, probabilities, classes),
    )


def _baselines(
    ledger: Ledger, cohort: StoredCohort, people: TaskCohort, voxels: Iterable[np.ndarray], ours: np.ndarray
) -> tuple[Baseline, ...]:
    """Each is fitted on all the cross-validation subjects.

    One that gives everybody the same answer, as for sites that it never saw, is left out: beating it
    would not show that the network reads more than the site.
    """
    from adtune.evaluation.baselines import baseline_inputs, coarse_voxels, predict_baselines

    known = cohort.task(ledger.search.task, CV)
    known_voxels = (coarse_voxels(cohort.read(scan)) for scan in known.scans)
    inputs = baseline_inputs([known, people], chain(known_voxels, voxels))
    train, new = np.split(np.arange(len(inputs.ages)), [len(known.subjects)])
    labels, metric = people.labels, ledger.search.metric
    return tuple(
        compare_with_baseline(
            name, scores_of(labels, theirs), paired_difference(labels, ours, theirs), metric
        )
        for name, theirs in predict_baselines(inputs, train, known.labels, new).items()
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
