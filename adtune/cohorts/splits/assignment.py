"""Dividing subjects into a test set and folds that are alike in diagnosis, age, sex and site."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from adtune.cohorts.records import CV, TEST, LabelledScan
from adtune.errors import InputError
from adtune.tasks import DEFAULT_FOLDS

TEST_FRACTION = 0.2
_SWAPS_PER_SUBJECT = 25


@dataclass(frozen=True)
class SplitRule:
    """The test set is a fraction of each class, or else whoever is left after ``cv_per_class``.

    A draw is refused if it misses a ``required_size``, or leaves a ``required_seed`` nothing to choose.
    """

    test_fraction: float | None = None
    cv_per_class: int | None = None
    seed: int = 0
    required_size: bool = False
    required_seed: bool = False

    def __post_init__(self) -> None:
        if self.test_fraction is not None and self.cv_per_class is not None:
            raise InputError("Give --test-fraction or --cv-per-class, not both.")
        if self.test_fraction is not None and not 0 <= self.test_fraction < 1:
            raise InputError(f"--test-fraction must be at least 0 and below 1, not {self.test_fraction}.")
        if self.cv_per_class is not None and self.cv_per_class < DEFAULT_FOLDS:
            raise InputError(f"--cv-per-class must be at least {DEFAULT_FOLDS}, not {self.cv_per_class}.")
        if self.seed < 0:
            raise InputError(f"--seed must not be negative, and is {self.seed}.")

    @property
    def size_option(self) -> str:
        """As the user gave it. Empty if they did not."""
        if self.cv_per_class is not None:
            return f"--cv-per-class {self.cv_per_class}"
        return "" if self.test_fraction is None else f"--test-fraction {self.test_fraction:g}"

    def test_size(self, diagnosis: str, subjects: int) -> int:
        if self.cv_per_class is None:
            return round(subjects * (TEST_FRACTION if self.test_fraction is None else self.test_fraction))
        if subjects < self.cv_per_class:
            raise InputError(
                f"--cv-per-class is {self.cv_per_class}, but {diagnosis} has only {subjects} subjects."
            )
        return subjects - self.cv_per_class


def assign_folds(
    labels: ArrayLike,
    ages: ArrayLike,
    sexes: ArrayLike,
    sites: ArrayLike,
    *,
    seed: int,
    count: int = DEFAULT_FOLDS,
) -> np.ndarray:
    """Each subject's validation fold, (S,). Every fold gets its share of every class."""
    labels = np.asarray(labels)
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) < 2 or counts.min() < count:
        raise InputError(
            f"{count}-fold cross-validation needs at least {count} subjects in each class "
            f"outside the test set, and the classes have {', '.join(map(str, counts)) or 'none'}. "
            "Import more subjects."
        )
    random = np.random.default_rng(seed)
    traits = _traits(ages, sexes, sites)
    assigned = np.empty(len(labels), np.int64)
    # One round of dealing runs through all the classes, so that the folds' sizes differ by one at most.
    assigned[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % count
    for label in classes:
        members = labels == label
        groups = random.permutation(assigned[members])
        assigned[members] = _balance(groups, traits[members], np.arange(len(groups)), random)
    return assigned


def draw_test_set(
    subjects: Sequence[LabelledScan], settled: Mapping[str, str], rule: SplitRule
) -> dict[str, str]:
    """Each subject's side of the test line, given their first scan. Those already ``settled`` stay put."""
    sides = draw_sides(subjects, settled, rule.test_size, rule.seed)
    why = (
        f"{len(settled)} of {len(sides)} subjects have their side from an earlier import or the split column"
    )
    remedy = "Drop it, or draw a new test set in a new workspace, without a split column."
    if rule.required_size and (missed := missed_sizes(subjects, sides, rule)):
        raise InputError(f"{rule.size_option} cannot be met, since {why}. {missed} {remedy}")
    if rule.required_seed and not had_choice(subjects, settled, sides):
        cause = (
            f"{why}. {remedy}" if settled else "each class is wholly on one side of the test line. Drop it."
        )
        raise InputError(f"--seed {rule.seed} has nobody to draw, since {cause}")
    return sides


def missed_sizes(subjects: Sequence[LabelledScan], sides: Mapping[str, str], rule: SplitRule) -> str:
    """A sentence on the classes whose test set has another size than the rule's. Empty if there are none."""
    sealed = Counter(scan.diagnosis for scan in subjects if sides[scan.subject] == TEST)
    sizes = Counter(scan.diagnosis for scan in subjects)
    missed = ", ".join(
        f"{sealed[diagnosis]} {diagnosis} instead of {wanted}"
        for diagnosis, size in sorted(sizes.items())
        if (wanted := rule.test_size(diagnosis, size)) != sealed[diagnosis]
    )
    return missed and f"That leaves a test set with {missed}."


def had_choice(
    subjects: Sequence[LabelledScan], settled: Mapping[str, str], sides: Mapping[str, str]
) -> bool:
    """Whether the seed mattered: of some class, newcomers went to both sides."""
    drawn = {(scan.diagnosis, sides[scan.subject]) for scan in subjects if scan.subject not in settled}
    return any((diagnosis, CV) in drawn for diagnosis, side in drawn if side == TEST)


def draw_sides(
    subjects: Sequence[LabelledScan],
    settled: Mapping[str, str],
    test_size: Callable[[str, int], int],
    seed: int,
) -> dict[str, str]:
    random = np.random.default_rng(seed)
    sides = {}
    for diagnosis in sorted({scan.diagnosis for scan in subjects}):
        members = [scan for scan in subjects if scan.diagnosis == diagnosis]
        wanted = test_size(diagnosis, len(members))
        sealed = np.array([settled.get(scan.subject) == TEST for scan in members], dtype=np.int64)
        free = np.flatnonzero([scan.subject not in settled for scan in members])
        sealed[random.permutation(free)[: max(wanted - sealed.sum(), 0)]] = 1
        ages = np.array([scan.age for scan in members], dtype=float)
        traits = _traits(ages, [scan.sex for scan in members], [scan.site for scan in members])
        for scan, is_sealed in zip(members, _balance(sealed, traits, free, random), strict=True):
            sides[scan.subject] = TEST if is_sealed else CV
    return sides


def _traits(ages: ArrayLike, sexes: ArrayLike, sites: ArrayLike) -> np.ndarray:
    """(S, traits): the age in standard deviations, and an indicator for each sex and each site."""
    ages = np.asarray(ages, dtype=float)
    known = ages[~np.isnan(ages)]
    scaled = (ages - known.mean()) / known.std() if len(set(known)) > 1 else np.zeros_like(ages)
    indicators = [np.asarray(names)[:, None] == np.unique(names) for names in (sexes, sites)]
    return np.column_stack([np.nan_to_num(scaled), *indicators])


def _balance(
    groups: np.ndarray, traits: np.ndarray, movable: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """``groups`` after random swaps, each kept if it brings two groups' traits nearer to their fair share."""
    traits = traits - traits.mean(axis=0)
    if len(movable) < 2 or not traits.any():
        return groups
    groups = groups.copy()
    surplus = np.zeros((groups.max() + 1, traits.shape[1]))
    np.add.at(surplus, groups, traits)
    for one, other in random.choice(movable, (_SWAPS_PER_SUBJECT * len(movable), 2)):
        first, second = groups[one], groups[other]
        if first == second:
            continue
        change = traits[other] - traits[one]
        if change @ (surplus[first] - surplus[second] + change) < -1e-9:
            surplus[first] += change
            surplus[second] -= change
            groups[one], groups[other] = second, first
    return groups
