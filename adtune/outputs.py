"""The one rule for every file that a command writes for the user.

A file that is already there is never changed without ``--force``. Writing the same content again changes
nothing, and so is allowed. A command's files appear together and whole, or not at all.
"""

import filecmp
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from adtune.errors import InputError
from adtune.escapes import visible_lines


def check_file(path: Path, option: str, *, force: bool, start: bytes = b"") -> None:
    """Refuse, before any work, what is sure to be refused after it. The output will begin with ``start``."""
    if path.is_dir():
        raise InputError(f"{option} must name a file, but {path} is a folder.")
    _check_writable(path, option)
    if _has_content(path) and not force:
        with path.open("rb") as file:
            if file.read(len(start)) != start:
                raise already_there([path])


def check_folder(folder: Path, option: str) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{option} must name a folder, but {folder} is a file.")
    _check_writable(folder, option)


def check_unused(paths: Iterable[Path]) -> None:
    """For outputs that are sure to differ from any file that is there."""
    if taken := [path for path in paths if _has_content(path)]:
        raise already_there(taken)


def already_there(paths: list[Path]) -> InputError:
    first, *others = paths
    if others:
        cause, them = f"{first} and {len(others)} more exist already", "them"
    else:
        cause, them = f"{first} exists already", "it"
    return InputError(
        f"{cause}, with other content. Nothing was written. "
        f"Choose another name, or add --force to replace {them}."
    )


class Outputs:
    """The files of one command, kept aside until all of them are written."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._scratch: dict[Path | None, Path] = {}
        self._drafts: dict[Path, Path] = {}
        self._obsolete: list[Path] = []

    def draft(self, path: Path) -> Path:
        """Where to write what is to become ``path``. It has the same name."""
        if path.is_dir():
            raise InputError(f"{path} cannot be written, since it is a folder.")
        _check_writable(path, "The output")
        target = path if _is_stream(path) else path.resolve()
        if target not in self._drafts:
            self._drafts[target] = self._aside(target).with_name(path.name)
        return self._drafts[target]

    def write_text(self, path: Path, text: str) -> None:
        # A file's name in the text keeps its bytes, even if they are not UTF-8.
        self.draft(path).write_text(text, encoding="utf-8", errors="surrogateescape", newline="")

    def remove(self, path: Path) -> None:
        """Delete a file that the new ones supersede. Like replacing it, this needs ``force``."""
        self._obsolete.append(path)

    def commit(self, *, force: bool) -> None:
        streams = {target: draft for target, draft in self._drafts.items() if _is_stream(target)}
        changed = {
            target: draft
            for target, draft in self._drafts.items()
            if target not in streams and not _holds(target, draft)
        }
        if not force:
            check_unused([*changed, *self._obsolete])
        for target, draft in changed.items():
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
        self._put_in_place(changed)
        for target, draft in streams.items():
            _send(draft.read_bytes(), target)

    def _put_in_place(self, changed: dict[Path, Path]) -> None:
        """The old files go before the first new one comes, so that not even a kill leaves some of each."""
        old = [path for path in (*reversed(changed), *self._obsolete) if os.path.lexists(path)]
        with ExitStack() as undo:
            if len(changed) > 1 or self._obsolete:  # One rename is whole by itself.
                for path in old:
                    undo.callback(path.replace(self._aside(path)).replace, path)
            for target, draft in changed.items():
                for folder in reversed([each for each in target.parents if not each.exists()]):
                    folder.mkdir(exist_ok=True)
                    undo.callback(folder.rmdir)
                undo.callback(draft.replace(target).unlink)
            undo.pop_all()

    def _aside(self, target: Path) -> Path:
        """A new path that is deleted at the end. It is on the target's disk, within reach of a rename."""
        beside = None if _is_stream(target) else _nearest_existing(target.parent)
        if beside not in self._scratch:
            folder = tempfile.TemporaryDirectory(prefix=".partial-", dir=beside)
            self._scratch[beside] = Path(self._cleanup.enter_context(folder))
        return Path(tempfile.mkdtemp(dir=self._scratch[beside]), target.name)


@contextmanager
def writing(*, force: bool) -> Iterator[Outputs]:
    """The drafts that are made in the block are put in place at its end, unless it fails."""
    with ExitStack() as cleanup:
        outputs = Outputs(cleanup)
        yield outputs
        outputs.commit(force=force)


def _holds(target: Path, draft: Path) -> bool:
    return target.is_file() and filecmp.cmp(target, draft, shallow=False)


def _has_content(path: Path) -> bool:
    return path.is_file() and not _is_stream(path) and path.stat().st_size > 0


def _is_stream(path: Path) -> bool:
    """A pipe or a terminal, such as /dev/stdout, cannot be replaced and has nothing to lose."""
    return path.exists() and not path.is_dir() and (not path.is_file() or _descriptor(path) is not None)


def _descriptor(path: Path) -> int | None:
    """That of standard output or error, if ``path`` is one of them. The shell may have made it a file."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _send(content: bytes, target: Path) -> None:
    sys.stdout.flush()
    descriptor = _descriptor(target)
    with target.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
        if stream.isatty():
            content = visible_lines(content.decode(errors="surrogateescape"), "\r\n").encode()
        stream.write(content)


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def _check_writable(path: Path, option: str) -> None:
    """``path`` need not exist yet, and neither need the folders above it."""
    if _is_stream(path):
        return
    nearest = _nearest_existing(path)
    if nearest != path and not nearest.is_dir():
        raise InputError(f"{option} cannot be {path}, since {nearest} is a file.")
    for needed in (nearest, nearest.resolve().parent) if nearest.is_file() else (nearest,):
        if not os.access(needed, os.W_OK):
            raise InputError(f"{option} cannot be {path}, since you may not write to {needed}.")
