"""The ids under which one sealed person was imported, so that an opening counts under each of them.

aliases.json    pairs of subjects' keys
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from adtune.cohorts.tables.subject_ids import subject_key
from adtune.workspace.files import read_json, reading, write_json
from adtune.workspace.root import Workspace


def record_aliases(workspace: Workspace, subjects: Iterable[tuple[str, str]]) -> None:
    keys = {(subject_key(first), subject_key(second)) for first, second in subjects}
    known = _pairs(workspace)
    if new := {(first, second) for first, second in keys if first != second} - known:
        write_json(_file(workspace), sorted(known | new))


def with_aliases(workspace: Workspace, keys: Iterable[str]) -> set[str]:
    """Those keys, and every other that the same people had in any import."""
    others = defaultdict(set)
    for first, second in _pairs(workspace):
        others[first].add(second)
        others[second].add(first)
    found, latest = set(), set(keys)
    while latest:
        found |= latest
        latest = {other for key in latest for other in others[key]} - found
    return found


def _pairs(workspace: Workspace) -> set[tuple[str, str]]:
    path = _file(workspace)
    with reading(path):
        return {(str(first), str(second)) for first, second in read_json(path)} if path.exists() else set()


def _file(workspace: Workspace) -> Path:
    return workspace.root / "aliases.json"
