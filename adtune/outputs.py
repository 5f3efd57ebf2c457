"""The one rule for every file that a command writes for the user.

A file that is already there is never changed without ``--force``. Writing the same content again changes
nothing, and so is allowed. A command's files appear together and whole, or not at all.
"""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from adtune.errors import InputError


def check_file(path: Path, option: str, *, force: bool, start: bytes = b"") -> None:
    """Refuse, before any work, what is sure to be refused after it. The output will begin with ``start``."""
    if path.is_dir():
        raise InputError(f"{option} must name a file, but {path} is a folder.")
    _check_writable(path, option)
    if path.is_file() and not force:
        with path.open("rb") as file:
            if file.read(len(start)) not in (start, b""):
                raise already_there([path])


def check_folder(folder: Path, option: str) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{option} must name a folder, but {folder} is a file.")
    _check_writable(folder, option)


def already_there(paths: list[Path]) -> InputError:
    first, *others = paths
    more = f" (and so do {len(others)} more files)" if others else ""
    return InputError(
        f"{first} exists already, with other content{more}. Nothing was written. "
        "Choose another name, or add --force to replace it."
    )


class Outputs:
    """The files of one command, kept aside until all of them are written."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._scratch: dict[Path | None, Path] = {}
        self._drafts: dict[Path, Path] = {}

    def draft(self, path: Path) -> Path:
        """Where to write what is to become ``path``. The name ends like that of ``path``."""
        if path.is_dir():
            raise InputError(f"{path} cannot be written, since it is a folder.")
        # A draft lies on its target's disk, so that a rename can put it in place.
        target = path if _is_stream(path) else path.resolve()
        beside = None if _is_stream(path) else _nearest_existing(target.parent)
        if beside not in self._scratch:
            folder = tempfile.TemporaryDirectory(prefix=".partial-", dir=beside)
            self._scratch[beside] = Path(self._cleanup.enter_context(folder))
        return self._drafts.setdefault(target, self._scratch[beside] / f"{len(self._drafts)}-{path.name}")

    def write_text(self, path: Path, text: str) -> None:
        self.draft(path).write_text(text, encoding="utf-8", newline="")

    def commit(self, *, force: bool) -> None:
        changed = {target: draft for target, draft in self._drafts.items() if not _holds(target, draft)}
        taken = [target for target in changed if target.is_file() and target.stat().st_size]
        if taken and not force:
            raise already_there(taken)
        for target in changed:
            target.parent.mkdir(parents=True, exist_ok=True)
        for target, draft in changed.items():
            if _is_stream(target):
                target.write_bytes(draft.read_bytes())
                continue
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


@contextmanager
def writing(*, force: bool) -> Iterator[Outputs]:
    """The drafts that are made in the block are put in place at its end, unless it fails."""
    with ExitStack() as cleanup:
        outputs = Outputs(cleanup)
        yield outputs
        outputs.commit(force=force)


def _holds(target: Path, draft: Path) -> bool:
    return target.is_file() and filecmp.cmp(target, draft, shallow=False)


def _is_stream(path: Path) -> bool:
    """A pipe or a terminal, such as /dev/stdout, cannot be replaced and has nothing to lose."""
    return path.exists() and not path.is_file()


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def _check_writable(path: Path, option: str) -> None:
    """``path`` need not exist yet, and neither need the folders above it."""
    nearest = _nearest_existing(path)
    if nearest != path and not nearest.is_dir():
        raise InputError(f"{option} cannot be {path}, since {nearest} is a file.")
    for needed in (nearest, nearest.resolve().parent) if nearest.is_file() else (nearest,):
        if not os.access(needed, os.W_OK):
            raise InputError(f"{option} cannot be {path}, since you may not write to {needed}.")
