"""The errors that users are shown as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input. The message names the file, row or key, the cause and the remedy."""


class RunError(Exception):
    """Work that could not finish although its input was accepted."""


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    known = list(known)
    nearest = get_close_matches(given.lower(), known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."
