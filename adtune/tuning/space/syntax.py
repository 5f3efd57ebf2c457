"""From the forms that users write (a value, a list, a range, a choice with parameters) to a space."""

from collections.abc import Mapping
from dataclasses import replace

from adtune.errors import InputError, suggestion
from adtune.keys import Key, Value
from adtune.settings import KEYS, key_named
from adtune.tasks import builtin_task
from adtune.tuning.space.dimensions import Choice, Dimension, Dimensions, Range, Space, occurrences
from adtune.workspace.searches.records import Params

MAX_TRIALS = 100_000
TRIALS = Key(name="trials", default=0, kind="integer", meaning="", low=1, high=MAX_TRIALS)
_SECTIONS = ("first_trials", "trials", "prune")  # Beside the keys, at the top or under a task
_RANGE_KEYS = ("low", "high", "log")


def parse_space(content: object, task: str, name: str = "") -> Space:
    """The space for ``task``. The other tasks' parts are checked too."""
    common = _mapping(content, "A search space", "depth: [4, 5]")
    by_task = _mapping(common.pop("tasks", None) or {}, "'tasks'", "ad_nc: {depth: 4}")
    spaces = {}
    for each in {task: None} | by_task:
        builtin_task(each)
        own = _mapping(by_task.get(each) or {}, f"'{each}'", "depth: 4")
        spaces[each] = _parse_one(common | own, name)
    return spaces[task]


def _parse_one(content: dict[str, object], name: str) -> Space:
    for key in content:
        if key not in KEYS and key not in _SECTIONS:
            raise InputError(f"Unknown key '{key}'. {suggestion(key, [*KEYS, 'tasks', *_SECTIONS])}")
    firsts = content.get("first_trials") or []
    if not isinstance(firsts, list):
        raise InputError("'first_trials' must be a list of settings, such as [{depth: 5}].")
    space = Space(
        name=name,
        dimensions=parse_dimensions({key: form for key, form in content.items() if key in KEYS}),
        first_trials=tuple(_first_trial(each) for each in firsts),
        trials=int(TRIALS.check(content["trials"])) if "trials" in content else None,
        prune=_truth(content.get("prune", True), "'prune'"),
    )
    _ = space.order  # Refuses a nesting that has no order.
    return space


def _first_trial(content: object) -> Params:
    values = _mapping(content, "Each of 'first_trials'", "{depth: 5}")
    return {key: _value(key_named(key), value) for key, value in values.items()}


def parse_dimensions(content: Mapping[str, object]) -> Dimensions:
    return {name: _dimension(key_named(name), form) for name, form in content.items()}


def _dimension(key: Key, form: object) -> Dimension:
    if isinstance(form, Mapping) and any(_word(each).startswith((*_RANGE_KEYS, "min")) for each in form):
        return _range(key, _mapping(form, "A range", ""))
    options: dict[Value, Dimensions] = {}
    for item in form if isinstance(form, list | tuple) else [form]:
        value, nested = _option(key, item)
        if value in options:
            raise InputError(f"'{key.name}' lists '{value}' twice. Remove one.")
        options[value] = nested
    if not options:
        raise InputError(f"'{key.name}' is an empty list. Give at least one value.")
    return Choice(options)


def _option(key: Key, item: object) -> tuple[Value, Dimensions]:
    if not isinstance(item, Mapping):
        return _value(key, item), {}
    if len(item) != 1:
        raise InputError(
            f"A choice of '{key.name}' must be one value, or one value with its parameters, as in "
            "filter: [none, {gaussian: {sigma: [0.5, 1]}}]. A range stands alone, outside any list."
        )
    [(value, nested)] = item.items()
    parameters = _mapping(nested or {}, f"The parameters of '{key.name}: {value}'", "{sigma: 0.5}")
    return _value(key, value), parse_dimensions(parameters)


def _value(key: Key, value: object) -> Value:
    if value is None or (key.kind == "text" and isinstance(value, list | Mapping)):
        raise InputError(f"'{key.name}' needs a value, such as {key.default}.")
    return key.check(value)


def _range(key: Key, form: dict[str, object]) -> Dimension:
    if key.kind not in ("integer", "number"):
        raise InputError(f"'{key.name}' is not a number, so it cannot have a range. List its choices.")
    if not {"low", "high"} <= form.keys() <= set(_RANGE_KEYS):
        raise InputError(
            f"The range of '{key.name}' has {', '.join(form)}. "
            "Write it as {low: 1, high: 9} or {low: 1, high: 9, log: true}, with a space after each colon."
        )
    low, high = key.check(form["low"]), key.check(form["high"])
    span = Range(float(low), float(high), _truth(form.get("log", False), "'log'"), key.kind == "integer")
    if span.low > span.high:
        raise InputError(f"The range of '{key.name}' has low {low} above high {high}. Swap them.")
    if span.log and span.low <= 0:
        raise InputError(f"The range of '{key.name}' has 'log', so its low must be above 0.")
    return Choice({low: {}}) if low == high else span


def _truth(value: object, what: str) -> bool:
    if _word(value) not in ("true", "false"):
        raise InputError(f"{what} must be true or false, but is {value!r}.")
    return _word(value) == "true"


def _word(value: object) -> str:
    return str(value).strip().lower()


def _mapping(content: object, what: str, example: str) -> dict[str, object]:
    if not isinstance(content, Mapping):
        raise InputError(f"{what} must be keys with values, such as '{example}'.")
    spelled = {_word(key): value for key, value in content.items()}
    if len(spelled) < len(content):
        raise InputError(f"{what} has a key twice, among {', '.join(map(str, content))}. Remove one.")
    return spelled


def overridden(space: Space, overrides: Mapping[str, object]) -> Space:
    """Replace keys everywhere. An option named without parameters keeps those that the space gave it."""
    given = dict(parse_dimensions(_mapping(overrides, "--set", "depth=4")))
    for key, dimension in given.items():
        if isinstance(dimension, Choice):
            given[key] = Choice(
                {
                    value: {**_without(_parameters(space, key, value), given), **nested}
                    for value, nested in dimension.options.items()
                }
            )
    return replace(
        space,
        dimensions={**_without(space.dimensions, given), **given},
        first_trials=tuple(
            {key: value for key, value in first.items() if key not in given} for first in space.first_trials
        ),
    )


def _parameters(space: Space, key: str, value: Value) -> Dimensions:
    for name, dimension, _ in occurrences(space.dimensions):
        if name == key and isinstance(dimension, Choice) and dimension.options.get(value):
            return dimension.options[value]
    return {}


def _without(dimensions: Dimensions, keys: Mapping[str, object]) -> Dimensions:
    return {
        key: Choice({value: _without(nested, keys) for value, nested in dimension.options.items()})
        if isinstance(dimension, Choice)
        else dimension
        for key, dimension in dimensions.items()
        if key not in keys
    }


def written(dimensions: Dimensions) -> dict[str, object]:
    """The forms that ``parse_dimensions`` reads back as ``dimensions``."""
    return {key: _form(dimension) for key, dimension in dimensions.items()}


def _form(dimension: Dimension) -> object:
    if isinstance(dimension, Range):
        return {"low": dimension.low, "high": dimension.high, "log": dimension.log}
    items = [
        {str(value): written(nested)} if nested else value for value, nested in dimension.options.items()
    ]
    return items if len(items) > 1 else items[0]
