"""Printing: results to standard output, everything else to standard error.

Whatever is printed may quote a user's text, so no control character in it reaches the terminal.
"""

import copy
import json
import logging
from collections.abc import Callable, Iterable
from dataclasses import asdict, fields, is_dataclass
from pathlib import PurePath
from typing import Any, TypeVar

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from adtune.escapes import visible, visible_lines

Result = TypeVar("Result")


class EscapingConsole(Console):
    """Shows each control character but the newline as an escape, in lines, tables and live views alike."""

    def __init__(self, **options: Any) -> None:
        # Without markup, a subject or path such as "[red]" is printed as it is.
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(visible_lines(text), **options)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        if isinstance(renderable, Text):
            renderable = renderable.copy()
            renderable.plain = visible_lines(renderable.plain)
        return super().render(renderable, options)


results = EscapingConsole()
progress = EscapingConsole(stderr=True)


class Notices(logging.Handler):
    """Prints each log record as one line."""

    def emit(self, record: logging.LogRecord) -> None:
        progress.print(visible(record.getMessage().rstrip("\n")))


def emit(result: Result, show: Callable[[Result], None], *, as_json: bool) -> None:
    """Print an API result, a dataclass, either as JSON or through ``show``."""
    if as_json:
        content: Any = result
        # JSON's own escapes leave nothing but printable ASCII.
        print(json.dumps(asdict(content), default=str, allow_nan=False, ensure_ascii=True))
    else:
        show(_escaped(result))


def call(function: Callable[..., Result], show: Callable[[Result], None], options: dict[str, Any]) -> None:
    """Call an API function with a command's ``locals()``, and print its result.

    The command's parameters have the function's names. An option that is not given keeps its default.
    """
    given = {name: value for name, value in options.items() if value is not None and name != "as_json"}
    emit(function(**given), show, as_json=options["as_json"])


def show_error(error: Exception) -> None:
    """Further lines are indented, so that none can pass for a message of its own."""
    first, *others = str(error).split("\n")
    progress.print(f"Error: {first}", *(f"  {line.removeprefix('  ')}" for line in others), sep="\n")


def figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def synthetic_note(synthetic: bool) -> str:
    return " (synthetic)" if synthetic else ""


def _escaped(value: Any) -> Any:
    """A copy in which each text is one line. Once it is printed, its newlines could not be told from ours."""
    if isinstance(value, str | PurePath):
        shown = visible(str(value))
        return value if shown == str(value) else type(value)(shown)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(_escaped, value))
    if isinstance(value, dict):
        return {_escaped(key): _escaped(each) for key, each in value.items()}
    if is_dataclass(value):
        value = copy.copy(value)
        for field in fields(value):
            object.__setattr__(value, field.name, _escaped(getattr(value, field.name)))
    return value
