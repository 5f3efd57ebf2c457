"""Which settings to try next: the space's first trials, then its grid, Optuna's TPE or the user's sampler."""

import random
from collections.abc import Callable, Iterable, Iterator

import optuna
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from adtune.keys import Value
from adtune.settings import KEYS
from adtune.tuning.search.optuna_study import frozen_trial, new_study, quietly, suggest
from adtune.tuning.search.pruning import share_reached
from adtune.tuning.space.dimensions import Axis, Space
from adtune.workspace.searches.records import Params, TrialRecord

RANDOM_TRIALS = 8
REMEMBERED = 200
_REDRAWS = 200

_Point = frozenset[tuple[str, Value]]


class Sampler:
    """Never proposes the same settings twice, since they would give the same result.

    ``trials`` is the budget, which decides whether the space is run as a grid.
    """

    def __init__(self, space: Space, *, seed: int, trials: int, sampler: BaseSampler | None = None) -> None:
        self._space = space
        self._grid = space.grid(trials)
        self._planned = iter(_first_trials(space, seed) + (self._grid or []))
        self._source = _Tpe(space, seed) if sampler is None else _UsersSampler(space, sampler)
        self._seen: set[_Point] = set()
        self._running: list[Params] = []

    @property
    def grid_size(self) -> int | None:
        return None if self._grid is None else len(self._grid)

    def ask(self) -> Params | None:
        """New settings, or None once the space has no more."""
        params = self._first_unseen(self._planned)
        if params is None and self._grid is None:
            with quietly():
                params = self._first_unseen(self._source.proposals(len(self._seen), self._running))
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
            trial = frozen_trial(self._space, record.params, TrialState.COMPLETE, record.score)
        elif record.state == "pruned" and record.score is not None:
            progress = {round(100 * share_reached(record)): record.score}
            trial = frozen_trial(self._space, record.params, TrialState.PRUNED, None, progress)
        else:  # TPE would ignore a FAIL, and propose its like again.
            trial = frozen_trial(self._space, record.params, TrialState.PRUNED)
        self._source.tell(record.params, trial)

    def _first_unseen(self, points: Iterable[Params]) -> Params | None:
        return next((point for point in points if frozenset(point.items()) not in self._seen), None)


class _Tpe:
    """Each proposal comes from a new study, so it depends only on the seed and on the trials so far.

    A search that is interrupted therefore goes on as it would have.
    """

    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._seed = space, seed
        self._ended: list[FrozenTrial] = []

    def proposals(self, started: int, running: Iterable[Params]) -> Iterator[Params]:
        chance = random.Random(f"{self._seed} {started}")
        if len(self._ended) >= RANDOM_TRIALS:
            seed = chance.getrandbits(32)
            study = new_study(
                TPESampler(seed=seed, n_startup_trials=0, multivariate=True, group=True, constant_liar=True)
            )
            study.add_trials(self._remembered())
            study.add_trials(frozen_trial(self._space, params, TrialState.RUNNING) for params in running)
            yield suggest(self._space, study.ask())
        for _ in range(_REDRAWS):
            yield self._space.draw(chance)
        yield from self._space.grid(started * _REDRAWS) or []

    def tell(self, params: Params, ended: FrozenTrial) -> None:
        self._ended.append(ended)

    def _remembered(self) -> list[FrozenTrial]:
        """The best and the latest, so that a proposal costs no more late in a search than early."""
        complete = [trial for trial in self._ended[:-REMEMBERED] if trial.value is not None]
        best = sorted(complete, key=lambda trial: trial.values)[-REMEMBERED // 4 :]
        return best + self._ended[-REMEMBERED:]


class _UsersSampler:
    """One study for the whole run, since samplers such as CMA-ES and QMC keep their state in it."""

    def __init__(self, space: Space, sampler: BaseSampler) -> None:
        self._space, self._study = space, new_study(sampler)
        # Samplers that have tried everything call this, which Optuna allows only inside ``optimize``.
        self._study.stop = lambda: None  # type: ignore[method-assign]
        self._asked: dict[_Point, optuna.Trial] = {}
        self._only_repeats = False  # Until it learns of another trial

    def proposals(self, started: int, running: Iterable[Params]) -> Iterator[Params]:
        """A seeded sampler starts with repeats when a search continues: one for each trial so far."""
        for _ in range(0 if self._only_repeats else started + _REDRAWS):
            trial = self._study.ask()
            params = suggest(self._space, trial)
            self._asked.setdefault(point := frozenset(params.items()), trial)
            yield params
            # The caller comes back for another only if that was a repeat.
            if self._asked[point] is trial:
                del self._asked[point]
            self._study.tell(trial, state=TrialState.FAIL)
        self._only_repeats = True

    def tell(self, params: Params, ended: FrozenTrial) -> None:
        self._only_repeats = False
        if (trial := self._asked.pop(frozenset(params.items()), None)) is None:
            self._study.add_trial(ended)
            return
        for step, score in ended.intermediate_values.items():
            trial.report(score, step)
        self._study.tell(trial, ended.value, ended.state)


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
