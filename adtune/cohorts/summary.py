"""A cohort in numbers: who is in it, on which side, and what was left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from adtune.cohorts.changes import Changes
from adtune.cohorts.preparation.steps import Preparation
from adtune.cohorts.records import CV, TEST, LabelledScan, Note, first_scans
from adtune.tasks import DIAGNOSES


@dataclass(frozen=True)
class Group:
    """The subjects of one diagnosis on one side of the test line, as at their first visit."""

    diagnosis: str
    split: str
    subjects: int
    age_mean: float | None
    age_sd: float | None
    sexes: dict[str, int]
    sites: int


@dataclass(frozen=True)
class CohortSummary:
    """``fingerprint`` is None after a dry run. ``quality`` is each scan's score by its file, worst first.

    ``confounding`` warns if site, or age and sex, predict the diagnosis. ``changes`` is what an import
    changes in the cohort before it, if there is one.
    """

    subjects: int
    scans: int
    classes: dict[str, int]
    test_subjects: list[str]
    skipped: list[Note]
    flagged: list[Note]
    groups: list[Group]
    synthetic: bool
    shape: tuple[int, ...]
    alignment: str
    preparation: str
    fingerprint: str | None = None
    quality: dict[str, float] | None = None
    contact_sheet: str | None = None
    confounding: list[str] = field(default_factory=list)
    changes: Changes | None = None


def summarise_scans(
    scans: Sequence[LabelledScan],
    preparation: Preparation,
    *,
    synthetic: bool,
    skipped: Sequence[Note],
    flagged: Sequence[Note],
) -> CohortSummary:
    subjects = list(first_scans(scans).values())
    groups = [
        [scan for scan in subjects if (scan.diagnosis, scan.split) == (diagnosis, split)]
        for diagnosis in DIAGNOSES
        for split in (CV, TEST)
    ]
    return CohortSummary(
        subjects=len(subjects),
        scans=len(scans),
        classes={name: sum(scan.diagnosis == name for scan in subjects) for name in DIAGNOSES},
        test_subjects=[scan.subject for scan in subjects if scan.split == TEST],
        skipped=list(skipped),
        flagged=list(flagged),
        groups=[_group(members) for members in groups if members],
        synthetic=synthetic,
        shape=preparation.grid.shape,
        alignment=preparation.alignment,
        preparation=preparation.describe(),
    )


def _group(members: Sequence[LabelledScan]) -> Group:
    ages = [scan.age for scan in members if scan.age is not None]
    return Group(
        diagnosis=members[0].diagnosis,
        split=members[0].split,
        subjects=len(members),
        age_mean=fmean(ages) if ages else None,
        age_sd=stdev(ages) if len(ages) > 1 else None,
        sexes=dict(sorted(Counter(scan.sex for scan in members if scan.sex).items())),
        sites=len({scan.site for scan in members if scan.site}),
    )
