"""Which settings to try next: the space's first trials, then its grid or Optuna's TPE."""

import random
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import cast

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from adtune.keys import Value
from adtune.settings import KEYS
from adtune.tuning.search.pruning import share_reached
from adtune.tuning.space.dimensions import Axis, Dimension, Range, Space, is_fixed
from adtune.workspace.searches.records import Params, TrialRecord

RANDOM_TRIALS = 8
REMEMBERED = 200
_REDRAWS = 200


class Sampler:
    """Never proposes the same settings twice, since they would give the same result.

    A proposal depends only on the seed and on the trials so far, so a search that is interrupted goes on
    as it would have. ``trials`` is the budget, which decides whether the space is run as a grid.
    """

    def __init__(self, space: Space, *, seed: int, trials: int) -> None:
        self._space = space
        self._seed = seed
        self._grid = space.grid(trials)
        self._planned = iter(_first_trials(space, seed) + (self._grid or []))
        self._seen: set[frozenset[tuple[str, Value]]] = set()
        self._running: list[Params] = []
        self._ended: list[FrozenTrial] = []

    @property
    def grid_size(self) -> int | None:
        return None if self._grid is None else len(self._grid)

    def ask(self) -> Params | None:
        """New settings, or None once the space has no more."""
        params = self._first_unseen(self._planned)
        if params is None and self._grid is None:
            params = self._first_unseen(self._proposals())
        if params is not None:
            self.note_started(params)
        return params

    def note_started(self, params: Params) -> None:
        """For a trial that did not come from this sampler's ``ask``."""
        self._seen.add(frozenset(params.items()))
        self._running.append(params)

    def tell(self, record: TrialRecord) -> None:
        """TPE ranks complete trials first, then pruned ones by their share of epochs, then failed ones."""
        self._seen.add(frozenset(record.params.items()))
        if record.params in self._running:
            self._running.remove(record.params)
        if record.state == "complete" and record.score is not None:
            trial = self._frozen(record.params, TrialState.COMPLETE, value=record.score)
        elif record.state == "pruned" and record.score is not None:
            percent = round(100 * share_reached(record))
            trial = self._frozen(record.params, TrialState.PRUNED, progress={percent: record.score})
        else:  # TPE would ignore a FAIL, and propose its like again.
            trial = self._frozen(record.params, TrialState.PRUNED)
        self._ended.append(trial)

    def _first_unseen(self, points: Iterable[Params]) -> Params | None:
        return next((point for point in points if frozenset(point.items()) not in self._seen), None)

    def _proposals(self) -> Iterable[Params]:
        chance = random.Random(f"{self._seed} {len(self._seen)}")
        if len(self._ended) >= RANDOM_TRIALS:
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                proposal = suggest(self._space, self._study(chance.getrandbits(32)).ask())
            yield proposal
        for _ in range(_REDRAWS):
            yield self._space.draw(chance)
        yield from self._space.grid(len(self._seen) * _REDRAWS) or []

    def _study(self, seed: int) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=0, multivariate=True, group=True, constant_liar=True
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(self._remembered())
        study.add_trials(self._frozen(params, TrialState.RUNNING) for params in self._running)
        return study

    def _remembered(self) -> list[FrozenTrial]:
        """The best and the latest, so that a proposal costs no more late in a search than early."""
        complete = [trial for trial in self._ended[:-REMEMBERED] if trial.value is not None]
        best = sorted(complete, key=lambda trial: trial.values)[-REMEMBERED // 4 :]
        return best + self._ended[-REMEMBERED:]

    def _frozen(
        self,
        params: Params,
        state: TrialState,
        *,
        value: float | None = None,
        progress: dict[int, float] | None = None,
    ) -> FrozenTrial:
        axes = [axis for axis in _axes_of(self._space, params) if not is_fixed(axis.dimension)]
        trial = create_trial(
            state=state,
            value=value,
            intermediate_values=progress,
            params={axis.place: params[axis.key] for axis in axes},
            distributions={axis.place: _distribution(axis.dimension) for axis in axes},
        )
        trial.distributions = _Uncopied(trial.distributions)
        return trial


class _Uncopied(dict[str, BaseDistribution]):
    """A study copies each trial that it is given, and copying these would be most of a proposal's cost."""

    def __deepcopy__(self, memo: object) -> "_Uncopied":
        return self


def _axes_of(space: Space, params: Params) -> list[Axis]:
    axes = []

    def choose(axis: Axis) -> Value:
        axes.append(axis)
        return params[axis.key]

    space.walk(choose)
    return axes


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
        return trial.suggest_int(axis.place, int(dimension.low), int(dimension.high), log=dimension.log)
    return dimension.tidy(trial.suggest_float(axis.place, dimension.low, dimension.high, log=dimension.log))


def _first_trials(space: Space, seed: int) -> list[Params]:
    """Those that lie in the space. A key that is left out takes its default if it may, else is drawn."""
    points = []
    for index, wanted in enumerate(space.first_trials):
        point = space.walk(_nearest(wanted, random.Random(f"{seed} first {index}")))
        if all(point.get(key, KEYS[key].default) == value for key, value in wanted.items()):
            points.append(point)
    return points


def _nearest(wanted: Params, chance: random.Random) -> Callable[[Axis], Value]:
    def choose(axis: Axis) -> Value:
        value = wanted.get(axis.key, KEYS[axis.key].default)
        return value if value in axis.dimension else axis.dimension.draw(chance)

    return choose
