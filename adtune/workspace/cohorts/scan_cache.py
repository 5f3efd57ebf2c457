"""Remembering the work done on each file, so that an import redoes only new or changed scans."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock, Timeout

from adtune.cohorts.identity import duplicates
from adtune.cohorts.io.frames import Window
from adtune.cohorts.io.scans import files_of, read_scan
from adtune.cohorts.preparation.steps import Recipe, UnusableScan, is_blank
from adtune.cohorts.spatial.grids import Grid
from adtune.errors import InputError
from adtune.workspace.arrays import read_arrays
from adtune.workspace.cohorts.store import read_volume, volume_digest, volume_path
from adtune.workspace.files import DamagedFile, reading, replacing
from adtune.workspace.root import Workspace

_RELEASE = version("adtune")

Arrays = dict[str, np.ndarray]
Known = TypeVar("Known")


@dataclass(frozen=True, eq=False)
class Survey:
    """What one reading of a file shows. ``view`` is the first half of its signature."""

    grid: Grid
    blank: bool
    oriented: bool
    synthetic: bool
    view: np.ndarray


@dataclass(frozen=True, eq=False)
class StoredScan:
    digest: str
    signature: np.ndarray
    registered: bool


class ScanCache:
    """Safe to use from several threads. Unless it is ``writable``, it leaves the workspace untouched."""

    def __init__(self, workspace: Workspace, *, writable: bool) -> None:
        self.workspace = workspace
        self.writable = writable
        self.written: list[Path] = []
        self.prepared: list[Path] = []

    def survey(self, path: Path, window: Window | None) -> Survey:
        def look() -> Arrays:
            scan = read_scan(path, window)
            return _arrays(
                shape=scan.grid.shape,
                affine=scan.grid.affine,
                blank=is_blank(scan),
                oriented=scan.oriented,
                synthetic=scan.synthetic,
                view=duplicates.view(scan.volume),
            )

        def understand(entry: Arrays) -> Survey:
            grid = Grid(tuple(entry["shape"].tolist()), entry["affine"])
            return Survey(
                grid, bool(entry["blank"]), bool(entry["oriented"]), bool(entry["synthetic"]), entry["view"]
            )

        return self._remembered(self._entry(path, str(window)), look, understand)

    def prepare(self, path: Path, recipe: Recipe) -> StoredScan:
        """Raises ``UnusableScan`` as the recipe does, also from memory."""

        def work() -> Arrays:
            self.prepared.append(path)
            try:
                scan = recipe.apply(path, read_scan(path, recipe.window))
            except UnusableScan as error:
                return _arrays(failure=error.note.reason)
            digest = volume_digest(scan.volume)
            if not self._has_volume(digest):
                self._write(volume_path(self.workspace, digest), lambda file: np.save(file, scan.volume))
            return _arrays(digest=digest, signature=scan.signature, registered=scan.registered)

        def understand(entry: Arrays) -> StoredScan:
            if "failure" in entry:
                raise UnusableScan(path, str(entry["failure"]))
            if self.writable:
                read_volume(self.workspace, str(entry["digest"]))
            return StoredScan(str(entry["digest"]), entry["signature"], bool(entry["registered"]))

        return self._remembered(self._entry(path, recipe.digest), work, understand)

    def _has_volume(self, digest: str) -> bool:
        with suppress(DamagedFile):
            read_volume(self.workspace, digest)
            return True
        return False

    def _entry(self, path: Path, purpose: str) -> Path:
        # The time of the last change of status also catches a copy that kept its time of modification.
        stamps = [
            (str(file), (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files_of(path)
        ]
        key = hashlib.sha256(ascii((_RELEASE, purpose, str(path), stamps)).encode()).hexdigest()[:32]
        return self.workspace.root / "imports" / f"{key}.npz"

    def _remembered(
        self, entry: Path, compute: Callable[[], Arrays], understand: Callable[[Arrays], Known]
    ) -> Known:
        """The work is done again if its entry, or the volume that this names, is missing or damaged."""
        with suppress(DamagedFile), reading(entry):
            return understand(read_arrays(entry))
        arrays = compute()
        self._write(entry, lambda file: np.savez(file, allow_pickle=False, **arrays))
        return understand(arrays)

    def _write(self, path: Path, save: Callable[[Path], None]) -> None:
        if self.writable:
            is_new = not path.exists()
            with replacing(path) as partial:
                save(partial)
            if is_new:
                self.written.append(path)


def _arrays(**values: object) -> Arrays:
    return {name: np.asarray(value) for name, value in values.items()}


@contextmanager
def importing(workspace: Workspace) -> Iterator[ScanCache]:
    """Hold the workspace for one import. Refused input undoes its work, and an interruption keeps it."""
    folders = [workspace.root / "imports", workspace.root / "scans", workspace.root, *workspace.root.parents]
    new_folders = [folder for folder in folders if not folder.exists()]
    lock = workspace.root / "import.lock"
    new_files = [file for file in (workspace.marker, lock) if not file.exists()]
    workspace.create()
    cache = ScanCache(workspace, writable=True)
    try:
        with FileLock(lock, timeout=0):
            try:
                yield cache
            except InputError:
                for path in (*cache.written, *new_files):
                    path.unlink(missing_ok=True)
                for folder in new_folders:
                    with suppress(OSError):
                        folder.rmdir()
                raise
    except Timeout:
        raise InputError(f"Another import is running in {workspace.root}. Wait for it to end.") from None
