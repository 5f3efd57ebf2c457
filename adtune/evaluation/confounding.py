"""Whether site, or age and sex, predict the diagnosis. A network can read them from a scan."""

from collections.abc import Mapping, Sequence

import numpy as np

from adtune.cohorts.records import CV, LabelledScan, TaskCohort, task_cohort
from adtune.evaluation.intervals import scores_of
from adtune.evaluation.results import Baseline
from adtune.tasks import DEFAULT_FOLDS, TASKS

_PREDICTS = {"site": "site alone predicts", "age_sex": "age and sex alone predict"}
_CAUSES = {"site": "the site", "age_sex": "age and sex"}
# An import makes six such tests, so a lower limit of 0.5 would often be passed by luck.
_LEAST_AUC = 0.55


def confounders_of(people: TaskCohort, classes: int) -> dict[str, float]:
    """The cross-validated AUC of each of the two baselines that clearly predicts these people's classes."""
    from adtune.cohorts.splits.assignment import assign_folds
    from adtune.evaluation.baselines import BaselineInputs, cross_validate

    labels, alike = people.labels, np.zeros(len(people.labels))
    if np.bincount(labels, minlength=classes).min() < DEFAULT_FOLDS:
        return {}
    folds = assign_folds(labels, alike, alike, alike, seed=0)
    predictions = cross_validate(BaselineInputs(people.ages, people.sexes, people.sites, None), labels, folds)
    aucs = {name: scores_of(labels, each, folds).auc for name, each in predictions.items()}
    return {name: auc.value for name, auc in aucs.items() if auc and auc.low > _LEAST_AUC}


def unbeaten_confounders(baselines: Sequence[Baseline]) -> dict[str, float]:
    """The AUC of each of the two that beats chance, and that the network is not shown to beat."""
    return {
        each.name: auc.value
        for each in baselines
        if each.name in _PREDICTS and each.outcome != "better" and (auc := each.scores.auc) and auc.low > 0.5
    }


def cohort_warnings(scans: Sequence[LabelledScan]) -> list[str]:
    """For an import, from the cross-validation subjects alone."""
    unsealed = [scan for scan in scans if scan.split == CV]
    found = {
        " from ".join(task.classes): confounders_of(task_cohort(unsealed, task), len(task.classes))
        for task in TASKS.values()
        if len(task.classes) == 2
    }
    warnings = []
    for name, predicts in _PREDICTS.items():
        if pairs := [f"{aucs[name]:.2f} for telling {pair}" for pair, aucs in found.items() if name in aucs]:
            warnings.append(
                f"This cohort is confounded: {predicts} the diagnosis (AUC {', '.join(pairs)}). "
                f"A network can score as well by reading {_CAUSES[name]} from the scans, not the disease."
            )
    return warnings


def result_warnings(confounders: Mapping[str, float], measured: str = "") -> list[str]:
    return [
        f"This result is confounded: {_PREDICTS[name]} the diagnosis (AUC {auc:.2f}{measured}), and the "
        f"network is not shown to do better. It may be reading {_CAUSES[name]} from the scans, "
        "not the disease."
        for name, auc in confounders.items()
    ]
