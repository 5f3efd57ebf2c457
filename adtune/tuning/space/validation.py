"""Holding a space against a cohort's grid, before anything is trained."""

import random
from collections.abc import Collection
from dataclasses import replace

from adtune.errors import InputError
from adtune.keys import Value
from adtune.models.layout import Shape
from adtune.settings import KEYS, Settings
from adtune.training.footprint import check_settings
from adtune.tuning.space.dimensions import (
    Axis,
    Choice,
    Dimension,
    Dimensions,
    Range,
    Space,
    is_fixed,
    occurrences,
)
from adtune.workspace.searches.records import Params

_LISTED_POINTS = 1000
_DRAWN_POINTS = 300


def with_possible_depths(space: Space, shape: Shape, classes: int) -> Space:
    """Drop the depths that leave nothing of a small grid. A fixed depth stays, to be refused."""

    def fits(params: Params) -> bool:
        try:
            check_settings(Settings.from_params(params), shape, classes)
        except InputError:
            return False
        return True

    def depths(dimension: Dimension, context: Params, siblings: Dimensions) -> Dimension:
        # A batch of one needs more voxels in the last block than any larger one.
        batches = siblings.get("batch_size", Choice({KEYS["batch_size"].default: {}}))
        smallest = batches.low if isinstance(batches, Range) else min(batches.options)
        norms = siblings.get("block_norm", Choice({KEYS["block_norm"].default: {}}))
        possible = [
            depth
            for depth in range(1, int(KEYS["depth"].high) + 1)
            if all(
                fits(context | {"depth": depth, "batch_size": smallest, "block_norm": norm}) for norm in norms
            )
        ]
        offered = list(dimension)
        if len(offered) == 1 or not possible or set(offered) <= set(possible):
            return dimension
        kept = [depth for depth in offered if depth in possible] or possible[-1:]
        return Choice({depth: _nested(dimension, depth) for depth in kept})

    def adapt(dimensions: Dimensions, context: Params, outer: Dimensions) -> Dimensions:
        siblings = {**outer, **dimensions}
        context = context | {key: next(iter(each)) for key, each in dimensions.items() if is_fixed(each)}
        adapted: dict[str, Dimension] = {}
        for key, dimension in dimensions.items():
            if key == "depth":
                dimension = depths(dimension, context, siblings)
            if isinstance(dimension, Choice):
                options = dimension.options.items()
                dimension = Choice(
                    {value: adapt(nested, context | {key: value}, siblings) for value, nested in options}
                )
            adapted[key] = dimension
        return adapted

    return replace(space, dimensions=adapt(space.dimensions, {}, {}))


def _nested(dimension: Dimension, value: Value) -> Dimensions:
    return dimension.options.get(value, {}) if isinstance(dimension, Choice) else {}


def checked_points(space: Space, shape: Shape, classes: int) -> list[Params]:
    """Every point of a small space, or a sample of a large one. Refuses a space with an impossible one."""
    chance = random.Random(0)

    def extreme(axis: Axis) -> Value:
        dimension = axis.dimension
        if isinstance(dimension, Range):
            return dimension.tidy(chance.choice([dimension.low, dimension.high]))
        return dimension.draw(chance)

    points = space.grid(_LISTED_POINTS)
    ends = [] if points else [space.walk(extreme) for _ in range(_DRAWN_POINTS)]
    points = points or [space.draw(chance) for _ in range(_DRAWN_POINTS)]
    for params in ends + points:
        try:
            check_settings(Settings.from_params(params), shape, classes)
        except InputError as error:
            raise InputError(f"The space '{space.name}' cannot run on this cohort. {error}") from None
    return points


def idle_keys(space: Space, points: Collection[Params]) -> list[str]:
    """The keys that the space gives and no trial would use."""
    return sorted(
        {key for key, _, _ in occurrences(space.dimensions)} - {key for point in points for key in point}
    )
