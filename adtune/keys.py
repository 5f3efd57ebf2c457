"""What values a search-space key takes."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from adtune.errors import InputError, suggestion

Value = str | int | float
Kind = Literal["integer", "number", "option", "options", "widths", "text"]

MAX_LAYERS = 32


@dataclass(frozen=True, kw_only=True)
class Key:
    """One setting of a trial.

    ``options`` keys take several options joined by ``+``; ``widths`` keys take layer widths joined
    by ``-``. ``low`` and ``high`` bound a number, or each width. ``only_with`` is another key and
    those of its options under which this one has any effect.
    """

    name: str
    default: Value
    kind: Kind
    meaning: str
    options: tuple[str, ...] = ()
    low: float = 0
    high: float = math.inf
    only_with: tuple[str, tuple[str, ...]] | None = None

    def check(self, value: object) -> Value:
        """The value in its one spelling, or an ``InputError`` that gives the rule."""
        if self.kind in ("integer", "number"):
            return self._number(value, whole=self.kind == "integer")
        if self.kind == "text":
            return str(value)
        if self.kind == "widths" and isinstance(value, list | tuple):
            value = "-".join(map(str, value)) or None
        spelled = "none" if value is None else str(value).strip().lower()
        if self.kind == "widths":
            return self._widths(spelled)
        parts = spelled.split("+") if self.kind == "options" else [spelled]
        chosen = {self._option(part.strip()) for part in parts}
        return "+".join(option for option in self.options if option in chosen - {"none"}) or "none"

    def _option(self, word: str) -> str:
        if word not in self.options:
            raise InputError(f"'{self.name}' cannot be '{word}'. {suggestion(word, self.options)}")
        return word

    def _number(self, value: object, *, whole: bool) -> int | float:
        try:
            number = float(str(value))  # YAML reads 1e-3 as text.
        except ValueError:
            number = math.nan
        if not self.low <= number <= self.high or (whole and not number.is_integer()):
            noun = "a whole number" if whole else "a number"
            raise InputError(
                f"'{self.name}' must be {noun} from {self.low:g} to {self.high:g}, but is {value!r}."
            )
        return int(number) if whole else number

    def _widths(self, spelled: str) -> str:
        if spelled in ("none", "[]", "()"):
            return "none"
        parts = re.split(r"\s*[-,]\s*", spelled.strip("[](),"))
        if len(parts) > MAX_LAYERS or not all(part.isdecimal() for part in parts):
            raise InputError(
                f"'{self.name}' must be 'none' or up to {MAX_LAYERS} widths such as 100-30, "
                f"but is '{spelled}'."
            )
        return "-".join(str(self._number(part, whole=True)) for part in parts)


def widths_of(spelled: str) -> tuple[int, ...]:
    """The numbers in a checked ``widths`` value."""
    return () if spelled == "none" else tuple(int(part) for part in spelled.split("-"))
