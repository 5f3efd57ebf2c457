"""Showing the characters that a terminal would obey."""

import re

_CONTROLS = re.compile(
    r"[\x00-\x1f\x7f-\x9f"  # C0, DEL and C1
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # They change the direction of text.
    r"\u2028\u2029"  # Line and paragraph separators
    r"\ud800-\udfff]"  # Bytes of a file's name that are not UTF-8
)


def visible(text: str) -> str:
    r"""As one line, with each control character spelled as in Python: ``\n``, ``\x1b``, ``\u202e``."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def visible_lines(text: str, separator: str = "\n") -> str:
    return separator.join(map(visible, text.split(separator)))
