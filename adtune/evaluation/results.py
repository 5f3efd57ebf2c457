"""What a search's summary and a test consist of. Nothing here identifies a subject."""

from dataclasses import dataclass

from adtune.evaluation.measures import Metrics
from adtune.inference.model_name import ModelName
from adtune.keys import Value


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Scores:
    """The two figures that are always shown. Each is None when a class has no subject."""

    balanced_accuracy: Estimate | None
    auc: Estimate | None


@dataclass(frozen=True)
class Best:
    """The winner, with the out-of-fold metrics that it was picked by, which are optimistic."""

    number: int
    params: dict[str, Value]
    metrics: Metrics
    slice_metrics: Metrics | None  # counted by slice, for models that read slices


@dataclass(frozen=True)
class Corrected:
    """The winner's scores with the gain from picking it taken out, and their 95% intervals."""

    balanced_accuracy: float
    low: float
    high: float
    auc: float
    auc_low: float
    auc_high: float
    candidates: int  # complete and pruned trials

    @property
    def title(self) -> str:
        return "Winner, corrected" if self.candidates > 1 else "The only trial"

    @property
    def scores(self) -> Scores:
        return Scores(
            Estimate(self.balanced_accuracy, self.low, self.high),
            Estimate(self.auc, self.auc_low, self.auc_high),
        )


@dataclass(frozen=True)
class Baseline:
    name: str  # chance, age_sex, site or voxels
    title: str
    scores: Scores
    difference: Scores  # the network minus this baseline, paired by subject
    outcome: str  # the network is "better", "no better" or "worse", by the search's metric


@dataclass(frozen=True)
class Subgroup:
    factor: str  # sex, age or site
    group: str
    subjects: int
    scores: Scores


@dataclass(frozen=True)
class Summary:
    """What a search found, from cross-validation subjects alone, out of fold."""

    synthetic: bool
    subjects: int
    best: Best
    corrected: Corrected
    baselines: tuple[Baseline, ...]
    ties: tuple[int, ...]  # the other complete trials that cannot be told from the winner
    subgroups: tuple[Subgroup, ...]  # of the winner, uncorrected
    outscored_by: int | None = None  # a complete trial with a higher score, whose weights are not stored
    other_searches: int = 0  # of the same task, on any of these subjects
    relabelled: int = 0  # subjects whose diagnosis a later import has changed
    verdict: str = ""


@dataclass(frozen=True)
class FinalTest:
    """A model's calibrated fold ensemble on subjects that the search never saw."""

    name: str
    task: str
    trial: int
    model: ModelName
    synthetic: bool
    external: bool  # another cohort, in place of the sealed test set
    subjects: int
    scans: int
    metrics: Metrics
    slice_metrics: Metrics | None
    scores: Scores
    baselines: tuple[Baseline, ...]
    subgroups: tuple[Subgroup, ...]
    openings: int  # of the sealed test set, this one included
    verdict: str
