"""Scores broken down by sex, age band and site."""

import numpy as np

from adtune.cohorts.records import TaskCohort
from adtune.evaluation.intervals import scores_of
from adtune.evaluation.results import Subgroup

_AGE_EDGES = (65, 75, 85)
_AGE_BANDS = ("under 65", "65 to 74", "75 to 84", "85 and over")


def subgroups_of(
    people: TaskCohort, probabilities: np.ndarray, folds: np.ndarray | None = None
) -> tuple[Subgroup, ...]:
    """``probabilities`` is (S, classes). A factor that is the same for everyone, or unknown, is left out."""
    bands = np.where(np.isnan(people.ages), "", np.take(_AGE_BANDS, np.digitize(people.ages, _AGE_EDGES)))
    factors = {"sex": np.asarray(people.sexes), "age": bands, "site": np.asarray(people.sites)}
    subgroups = []
    for factor, values in factors.items():
        groups = sorted(set(values.tolist()), key=_order)
        for group in groups if len(groups) > 1 else ():
            members = values == group
            own_folds = None if folds is None else folds[members]
            scores = scores_of(people.labels[members], probabilities[members], own_folds)
            subgroups.append(Subgroup(factor, group or "unknown", int(members.sum()), scores))
    return tuple(subgroups)


def _order(group: str) -> tuple[bool, bool, str]:
    return group == "", group != _AGE_BANDS[0], group
