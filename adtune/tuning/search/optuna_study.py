"""A space and its trials in Optuna's terms."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import cast

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from adtune.errors import InputError
from adtune.keys import Value
from adtune.tuning.space.dimensions import Axis, Dimension, Range, Space, is_fixed
from adtune.tuning.space.syntax import parse_dimensions
from adtune.workspace.searches.records import Params, TrialRecord

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def study_of(name: str, definition: Mapping[str, object], records: Iterable[TrialRecord]) -> optuna.Study:
    """For Optuna's plots. Each trial's intermediate values are its scores by epoch."""
    study, space = new_study(name=name), Space(dimensions=parse_dimensions(definition))
    for record in records:
        state = TrialState.FAIL if record.score is None else _STATES[record.state]
        curve = {epoch: score for epoch, score in enumerate(record.scores, 1) if score is not None}
        trial = frozen_trial(space, record.params, state, record.score, curve)
        trial.set_user_attr("trial", record.number)
        study.add_trial(trial)
    return study


def new_study(sampler: optuna.samplers.BaseSampler | None = None, name: str | None = None) -> optuna.Study:
    with quietly():
        return optuna.create_study(direction="maximize", sampler=sampler, study_name=name)


@contextmanager
def quietly() -> Iterator[None]:
    """Optuna announces each new study, and warns of every feature that it calls experimental."""
    logger = logging.getLogger("optuna")
    former = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        logger.setLevel(former)


def frozen_trial(
    space: Space,
    params: Params,
    state: TrialState,
    value: float | None = None,
    progress: Mapping[int, float] | None = None,
) -> FrozenTrial:
    axes = []

    def choose(axis: Axis) -> Value:
        if not is_fixed(axis.dimension):
            axes.append(axis)
        return params[axis.key]

    space.walk(choose)
    trial = create_trial(
        state=state,
        value=value,
        intermediate_values=dict(progress or {}),
        params={axis.place: params[axis.key] for axis in axes},
        distributions={axis.place: _distribution(axis.dimension) for axis in axes},
    )
    trial.distributions = _Uncopied(trial.distributions)
    return trial


class _Uncopied(dict[str, BaseDistribution]):
    """A study copies each trial that it is given, and copying these would be most of a proposal's cost."""

    def __deepcopy__(self, memo: object) -> "_Uncopied":
        return self


def _distribution(dimension: Dimension) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(list(dimension))
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def suggest(space: Space, trial: optuna.Trial) -> Params:
    return space.walk(partial(_suggest, trial))


def _suggest(trial: optuna.Trial, axis: Axis) -> Value:
    dimension = axis.dimension
    if is_fixed(dimension):
        return next(iter(dimension))
    if not isinstance(dimension, Range):
        return cast(Value, trial.suggest_categorical(axis.place, list(dimension)))
    if dimension.whole:
        value: float = trial.suggest_int(
            axis.place, int(dimension.low), int(dimension.high), log=dimension.log
        )
    else:
        value = trial.suggest_float(axis.place, dimension.low, dimension.high, log=dimension.log)
    tidy = dimension.tidy(value)
    if value not in dimension and not math.isclose(value, float(tidy)):
        raise InputError(
            f"The sampler proposed {axis.place}={value:g}, but the space has {dimension.low:g} to "
            f"{dimension.high:g}. Widen the space, or change the sampler."
        )
    return tidy
