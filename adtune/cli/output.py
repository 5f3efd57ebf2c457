"""Printing: results to standard output, everything else to standard error."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from rich.console import Console

Result = TypeVar("Result")

# Without markup, a subject or path such as "[red]" is printed as it is.
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
progress = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def emit(result: Result, show: Callable[[Result], None], *, as_json: bool) -> None:
    """Print an API result, a dataclass, either as JSON or through ``show``."""
    if as_json:
        content: Any = result
        print(json.dumps(asdict(content), default=str, allow_nan=False))
    else:
        show(result)


def figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
