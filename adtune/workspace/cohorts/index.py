"""Which cohorts a workspace has had, by every file that still shows it. The cohorts may be gone."""

from contextlib import suppress
from pathlib import Path

from adtune.errors import InputError
from adtune.workspace.arrays import read_array
from adtune.workspace.files import DamagedFile, read_json, reading, write_json
from adtune.workspace.root import FINGERPRINT, IMPORT_AGAIN, Workspace, checked_fingerprint


def cohorts_folder(workspace: Workspace) -> Path:
    return workspace.root / "cohorts"


def _current_file(workspace: Workspace) -> Path:
    return cohorts_folder(workspace) / "current.json"


def current_fingerprint(workspace: Workspace) -> str:
    path = _current_file(workspace)
    if not path.exists() and not all_fingerprints(workspace):
        raise InputError(f"{workspace.root} has no cohort yet. Run 'adtune import TABLE' to its end.")
    with reading(path, IMPORT_AGAIN):
        return checked_fingerprint(read_json(path)["fingerprint"])


def make_current(workspace: Workspace, fingerprint: str, *, restored: bool) -> None:
    """Call this once the cohort's folder is whole. One that was only ``restored`` keeps its place."""
    earlier = [each for each in all_fingerprints(workspace) if restored or each != fingerprint]
    workspace.record_cohorts(list(dict.fromkeys([*earlier, fingerprint])))
    write_json(_current_file(workspace), {"fingerprint": fingerprint})


def all_fingerprints(workspace: Workspace) -> list[str]:
    """In the order of their latest imports, as far as that is known."""
    recorded = None
    with suppress(DamagedFile):
        recorded = workspace.recorded_cohorts()
    folders = [each for each in cohorts_folder(workspace).glob("*/") if FINGERPRINT.fullmatch(each.name)]
    finished = [each for each in folders if (each / "cohort.json").exists()]
    if recorded is None:
        finished += [each for each in folders if each not in finished and _was_finished(each, finished)]
    finished.sort(key=lambda folder: _written(folder / "preparation.json"))
    stored = [folder.name for folder in finished]
    searched = [each for each in cohorts_of_searches(workspace).values() if each not in stored]
    current = []
    with suppress(DamagedFile), reading(_current_file(workspace)):
        current = [checked_fingerprint(read_json(_current_file(workspace))["fingerprint"])]
    earlier = [each for each in searched if each not in current]
    return list(dict.fromkeys([*(recorded or []), *earlier, *stored, *current]))


def cohorts_of_searches(workspace: Workspace) -> dict[str, str]:
    """Each search's cohort, by the search's name. A damaged search is for its own commands to name."""
    cohorts = {}
    for path in sorted(workspace.root.glob("searches/*/search.json")):
        with suppress(DamagedFile), reading(path):
            cohorts[path.parent.name] = checked_fingerprint(read_json(path)["cohort"])
    return cohorts


def opened_subjects(workspace: Workspace) -> set[str]:
    """The keys of the sealed subjects that any opening has reached."""
    keys: set[str] = set()
    for path in workspace.root.glob("openings/[!.]*.json"):
        with suppress(DamagedFile), reading(path):
            keys.update(read_json(path)["subjects"])
    return keys


def _was_finished(folder: Path, finished: list[Path]) -> bool:
    """Whether a folder has lost its cohort.json, in a workspace with no record of its cohorts.

    Version 0.2 wrote that file last, so its crash leaves such a folder too. Then no import has ended
    since, or the import was run again, and the finished cohorts have all the folder's scans.
    """
    if (folder / "contact-sheet.png").exists():
        return True
    ends = [folder.parent / "current.json", *(each / "cohort.json" for each in finished)]
    if _written(folder / "preparation.json") > max(map(_written, ends)):
        return False
    try:
        return not _scans_as_read(folder) <= {scan for each in finished for scan in _scans_as_read(each)}
    except DamagedFile:
        return True


def _scans_as_read(folder: Path) -> set[bytes]:
    with reading(folder / "signatures.npy"):
        return {signature[0].tobytes() for signature in read_array(folder / "signatures.npy")}


def _written(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
