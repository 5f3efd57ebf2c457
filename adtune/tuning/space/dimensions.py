"""A search space: which values each key may take, and which keys each choice brings with it."""

import math
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

from adtune.errors import InputError
from adtune.keys import Value
from adtune.settings import KEYS
from adtune.workspace.searches.records import Params


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    whole: bool = False

    def __contains__(self, value: Value) -> bool:
        return self.low <= float(value) <= self.high

    def __iter__(self) -> Iterator[int]:
        if not self.whole:
            raise OverflowError("A range of real numbers cannot be listed.")
        return iter(range(int(self.low), int(self.high) + 1))

    def draw(self, chance: random.Random) -> Value:
        if self.log:
            return self.tidy(math.exp(chance.uniform(math.log(self.low), math.log(self.high))))
        if self.whole:
            return chance.randint(int(self.low), int(self.high))
        return self.tidy(chance.uniform(self.low, self.high))

    def tidy(self, value: float) -> Value:
        """Four digits, so that a value can be copied from a table and gives the same trial."""
        inside = min(max(value if self.whole else float(f"{value:.4g}"), self.low), self.high)
        return round(inside) if self.whole else inside


@dataclass(frozen=True)
class Choice:
    """Each option, with the keys that it brings. A fixed value is a choice of one."""

    options: Mapping[Value, "Dimensions"]

    def __contains__(self, value: Value) -> bool:
        return value in self.options

    def __iter__(self) -> Iterator[Value]:
        return iter(self.options)

    def draw(self, chance: random.Random) -> Value:
        return chance.choice(list(self.options))


Dimension = Range | Choice
Dimensions = Mapping[str, Dimension]


def is_fixed(dimension: Dimension) -> bool:
    return isinstance(dimension, Choice) and len(dimension.options) == 1


@dataclass(frozen=True)
class Axis:
    """A key as it is offered at one place. ``place`` is unique, such as ``model=cnn2d/depth``."""

    key: str
    place: str
    dimension: Dimension


@dataclass(frozen=True, kw_only=True)
class Space:
    dimensions: Dimensions
    name: str = ""
    first_trials: tuple[Params, ...] = ()
    trials: int | None = None
    prune: bool = True

    def walk(self, choose: Callable[[Axis], Value]) -> Params:
        """One point. ``choose`` is asked for each key that matters, given the earlier answers."""
        offered = _axes(self.dimensions)
        params: Params = {}
        for key in self.order:
            if key in offered and has_effect(key, params):
                params[key] = choose(offered[key])
                offered |= _brought(offered[key], params[key])
        return _in_key_order(params)

    def draw(self, chance: random.Random) -> Params:
        return self.walk(lambda axis: axis.dimension.draw(chance))

    def grid(self, limit: int) -> list[Params] | None:
        """Every point, or None if there are more than ``limit``."""
        points: list[Params] = []
        try:
            for point in self._points(0, _axes(self.dimensions), {}):
                points.append(point)
                if len(points) > limit:
                    return None
        except OverflowError:
            return None
        return points

    def _points(self, position: int, offered: dict[str, Axis], params: Params) -> Iterator[Params]:
        if position == len(self.order):
            yield _in_key_order(params)
        elif (key := self.order[position]) in offered and has_effect(key, params):
            for value in offered[key].dimension:
                brought = _brought(offered[key], value)
                yield from self._points(position + 1, offered | brought, params | {key: value})
        else:
            yield from self._points(position + 1, offered, params)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The keys, each after all those that can replace its values or switch it off."""
        parents: dict[str, set[str]] = {}
        for key, _, above in occurrences(self.dimensions):
            parents.setdefault(key, set()).update(above)
        for key, above_key in parents.items():
            for first, second in combinations(sorted(above_key), 2):
                if first not in parents[second] and second not in parents[first]:
                    raise InputError(
                        f"Choices of both '{first}' and '{second}' set '{key}'. Nest one under the other."
                    )
        before = {key: sorted(parents[key] | set(switches(key))) for key in sorted(parents)}
        try:
            return tuple(key for key in TopologicalSorter(before).static_order() if key in parents)
        except CycleError as error:
            keys = " and ".join(f"'{key}'" for key in dict.fromkeys(error.args[1]))
            raise InputError(f"The nesting of {keys} goes round in a circle. Move one to the top.") from None


def occurrences(
    dimensions: Dimensions, above: tuple[str, ...] = ()
) -> Iterator[tuple[str, Dimension, tuple[str, ...]]]:
    """Each key at any level, its values there, and the keys that it is nested under."""
    for key, dimension in dimensions.items():
        yield key, dimension, above
        if isinstance(dimension, Choice):
            for nested in dimension.options.values():
                yield from occurrences(nested, (*above, key))


_REPLACED_BY_WIDTHS = ("feature_maps", "depth", "growth")


def switches(key: str) -> list[str]:
    """The keys whose values decide whether this one matters."""
    rule = KEYS[key].only_with
    return ([rule[0]] if rule else []) + (["widths"] if key in _REPLACED_BY_WIDTHS else [])


def has_effect(key: str, params: Params) -> bool:
    if key in _REPLACED_BY_WIDTHS and params.get("widths", "none") != "none":
        return False
    if (rule := KEYS[key].only_with) is None:
        return True
    switch, options = rule
    return any(part in options for part in str(params.get(switch, KEYS[switch].default)).split("+"))


def _axes(dimensions: Dimensions, prefix: str = "") -> dict[str, Axis]:
    return {key: Axis(key, prefix + key, dimension) for key, dimension in dimensions.items()}


def _brought(axis: Axis, value: Value) -> dict[str, Axis]:
    if isinstance(axis.dimension, Range):
        return {}
    return _axes(axis.dimension.options.get(value, {}), f"{axis.place}={value}/")


def _in_key_order(params: Params) -> Params:
    return {key: params[key] for key in KEYS if key in params}
