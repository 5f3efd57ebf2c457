"""``--column`` and ``--label``, which give each name one meaning."""

from adtune.cli.pairs import Texts, parse_pairs
from adtune.errors import InputError


def parse_mapping(option: str, texts: Texts) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for name, value in parse_pairs(option, texts):
        if mapping.setdefault(name, value) != value:
            raise InputError(f"{option} gives both {name}={mapping[name]} and {name}={value}. Keep one.")
    return mapping
