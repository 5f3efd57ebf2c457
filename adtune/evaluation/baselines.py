"""The simple models that a network has to beat: chance, age and sex, site, and a linear model on voxels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.decomposition import KernelPCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from adtune.cohorts.records import TaskCohort

MAX_FEATURES = 20_000  # blocks of 3x3x3 voxels at 79x95x69, still finer than a PET scanner resolves
MAX_COMPONENTS = 300
_PENALTIES = np.logspace(-4, 2, 13)  # as shares of the features' total sum of squares


@dataclass(frozen=True)
class BaselineInputs:
    """What the baselines know of S subjects."""

    ages: np.ndarray  # (S,), NaN if unknown
    sexes: np.ndarray  # (S,), "" if unknown
    sites: np.ndarray  # (S,), "" if unknown
    products: np.ndarray | None  # (S, S) inner products of the subjects' voxels, if they were read


def coarse_voxels(volume: np.ndarray) -> np.ndarray:
    """The means of equal cubes of voxels, flattened; the cubes are as small as ``MAX_FEATURES`` allows."""
    edge = math.ceil((volume.size / MAX_FEATURES) ** (1 / 3))
    coarse = np.asarray(volume, np.float32)
    for _ in range(3):
        padded = np.pad(coarse, [(0, -len(coarse) % edge), (0, 0), (0, 0)], mode="edge")
        coarse = padded.reshape(-1, edge, *coarse.shape[1:]).mean(axis=1).transpose(1, 2, 0)
    return coarse.ravel()


def baseline_inputs(groups: Sequence[TaskCohort], voxels: Iterable[np.ndarray]) -> BaselineInputs:
    """For the groups' subjects, one group after another. ``voxels`` follows their scans in the same order."""
    starts = np.cumsum([0, *(len(group.subjects) for group in groups)])
    scan_subjects = [start + group.scan_subjects for start, group in zip(starts, groups, strict=False)]
    return BaselineInputs(
        ages=np.concatenate([group.ages for group in groups]),
        sexes=np.concatenate([group.sexes for group in groups]),
        sites=np.concatenate([group.sites for group in groups]),
        products=voxel_products(voxels, np.concatenate(scan_subjects)),
    )


def voxel_products(voxels: Iterable[np.ndarray], scan_subjects: np.ndarray) -> np.ndarray:
    """(S, S) inner products of each subject's mean of ``coarse_voxels``, which are taken one at a time."""
    scans = np.bincount(scan_subjects).astype(np.float32)
    for index, (row, subject) in enumerate(zip(voxels, scan_subjects, strict=True)):
        if index == 0:
            features = np.zeros((len(scans), len(row)), np.float32)
        features[subject] += row / scans[subject]
    # Each fit centres on its own training subjects, which cancels this shift. It keeps float32 exact enough.
    features -= features[0].copy()
    return features @ features.T


def predict_baselines(
    inputs: BaselineInputs, train: np.ndarray, labels: np.ndarray, new: np.ndarray
) -> dict[str, np.ndarray]:
    """Fit on the subjects ``train``, whose ``labels`` are given, and score the subjects ``new``.

    Each result is (new, classes), with rows that sum to 1. A baseline is left out when what it reads is
    the same for everyone, or unknown.
    """
    classes = labels.max() + 1
    predictions = {"chance": np.full((len(new), classes), 1 / classes)}
    tables = {
        "age_sex": np.column_stack([inputs.ages, _indicators(inputs.sexes)]),
        "site": _indicators(inputs.sites),
    }
    for name, table in tables.items():
        if any(len(np.unique(column[~np.isnan(column)])) > 1 for column in table.T):
            scaling = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
            known = scaling.fit_transform(table[train])
            predictions[name] = _ridge(known, labels, scaling.transform(table[new]))
    if inputs.products is None:
        return predictions
    # The components of the inner products give the same fit as the voxels, in a fraction of the time.
    components = KernelPCA(
        min(MAX_COMPONENTS, len(train) - 1),
        kernel="precomputed",
        eigen_solver="randomized" if len(train) > 3 * MAX_COMPONENTS else "dense",
        iterated_power=2,
        random_state=0,
    )
    known = components.fit_transform(inputs.products[np.ix_(train, train)])
    predictions["voxels"] = _ridge(known, labels, components.transform(inputs.products[np.ix_(new, train)]))
    return predictions


def cross_validate(inputs: BaselineInputs, labels: np.ndarray, folds: np.ndarray) -> dict[str, np.ndarray]:
    """Each baseline's out-of-fold (S, classes) scores, for the subjects' validation ``folds`` (S,)."""
    gathered: dict[str, np.ndarray] = {}
    for fold in np.unique(folds):
        train, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        for name, scores in predict_baselines(inputs, train, labels[train], held).items():
            gathered.setdefault(name, np.empty((len(labels), scores.shape[1])))[held] = scores
    return gathered


def _indicators(values: Sequence[str] | np.ndarray) -> np.ndarray:
    return OneHotEncoder(sparse_output=False).fit_transform(np.asarray(values)[:, None])


def _ridge(known: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A least-squares classifier whose penalty is picked by leave-one-out on the training subjects."""
    known = known.astype(np.float64)
    penalties = _PENALTIES * (np.square(known).sum() or 1.0)
    model = RidgeClassifierCV(alphas=penalties, class_weight="balanced").fit(known, labels)
    margins = model.decision_function(new)
    return softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1)
