"""Options that are given as NAME=VALUE, any number of times."""

from typing import Any

from adtune.errors import InputError

Texts = list[str] | None


def parse_pairs(option: str, texts: Texts) -> list[tuple[str, str]]:
    pairs = []
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise InputError(f"{option} takes two parts joined by '=', not '{text}'.")
        pairs.append((name.strip(), value.strip()))
    return pairs


def parse_mapping(option: str, texts: Texts) -> dict[str, str]:
    """``--column`` and ``--label``, which give each name one meaning."""
    mapping: dict[str, str] = {}
    for name, value in parse_pairs(option, texts):
        if mapping.setdefault(name, value) != value:
            raise InputError(f"{option} gives both {name}={mapping[name]} and {name}={value}. Keep one.")
    return mapping


def parse_table_options(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options, with ``--column``, ``--label`` and ``--where`` as the API takes them."""
    columns = parse_mapping("--column", options["columns"])
    labels = parse_mapping("--label", options["labels"])
    allowed: dict[str, list[str]] = {}
    for column, value in parse_pairs("--where", options["where"]):
        allowed.setdefault(column, []).append(value)
    return options | {"columns": columns, "labels": labels, "where": allowed}


def parse_overrides(given: list[str] | None) -> dict[str, str]:
    overrides: dict[str, str] = {}
    for text in given or []:
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise InputError(f"--set takes KEY=VALUE, such as depth=4 or 'depth=[4, 5]', but got '{text}'.")
        if key.lower() in overrides:
            raise InputError(f"--set gives '{key}' twice. For a choice, write '{key}=[A, B]'.")
        overrides[key.lower()] = value
    return overrides
