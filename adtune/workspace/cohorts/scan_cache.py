"""Remembering the work done on each file, so that an import redoes only new or changed scans."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import ArrayLike

from adtune.cohorts.identity import same_scan
from adtune.cohorts.io.frames import Window
from adtune.cohorts.io.scans import files_of, read_scan
from adtune.cohorts.preparation.steps import Preparation, UnusableScan, is_blank
from adtune.cohorts.spatial.grids import Grid
from adtune.errors import InputError
from adtune.workspace.arrays import read_arrays, write_array, write_arrays
from adtune.workspace.cohorts.store import read_volume, volume_digest, volume_path
from adtune.workspace.files import DamagedFile, reading
from adtune.workspace.root import Workspace

_RELEASE = version("adtune")
_FLAGS = ("blank", "oriented", "synthetic")


@dataclass(frozen=True, eq=False)
class ScanInfo:
    """What one reading of a file shows. ``view`` is the first half of its signature."""

    grid: Grid
    view: np.ndarray
    blank: bool
    oriented: bool
    synthetic: bool


@dataclass(frozen=True, eq=False)
class StoredScan:
    digest: str
    signature: np.ndarray
    registered: bool


class ScanCache:
    """Work is done again if its entry, or the volume that this names, is missing or damaged.

    Safe to use from several threads. Unless it is ``writable``, it leaves the workspace untouched.
    """

    def __init__(self, workspace: Workspace, *, writable: bool) -> None:
        self.workspace = workspace
        self.writable = writable
        self.written: list[Path] = []
        self.prepared: list[Path] = []

    def inspect(self, path: Path, window: Window | None) -> ScanInfo:
        entry = self._entry(path, str(window))
        with suppress(DamagedFile), reading(entry):
            stored = read_arrays(entry)
            grid = Grid(tuple(stored["shape"].tolist()), stored["affine"])
            return ScanInfo(grid, stored["view"], **{name: bool(stored[name]) for name in _FLAGS})
        scan = read_scan(path, window)
        flags = dict(zip(_FLAGS, (is_blank(scan), scan.oriented, scan.synthetic), strict=True))
        view = same_scan.view(scan.volume)
        self._write(entry, {"shape": scan.grid.shape, "affine": scan.grid.affine, **flags, "view": view})
        return ScanInfo(scan.grid, view, **flags)

    def prepare(self, path: Path, preparation: Preparation) -> StoredScan:
        """Raises ``UnusableScan`` as the preparation does, also from memory."""
        entry = self._entry(path, preparation.digest)
        with suppress(DamagedFile), reading(entry):
            stored = read_arrays(entry)
            if "failure" in stored:
                raise UnusableScan(path, str(stored["failure"]))
            if self.writable:
                read_volume(self.workspace, str(stored["digest"]))
            return StoredScan(str(stored["digest"]), stored["signature"], bool(stored["registered"]))
        self.prepared.append(path)
        try:
            scan = preparation.prepare(path)
        except UnusableScan as error:
            self._write(entry, {"failure": error.note.reason})
            raise
        prepared = StoredScan(volume_digest(scan.volume), scan.signature, scan.registered)
        try:
            read_volume(self.workspace, prepared.digest)
        except DamagedFile:
            self._write(volume_path(self.workspace, prepared.digest), scan.volume)
        self._write(entry, vars(prepared))
        return prepared

    def _entry(self, path: Path, purpose: str) -> Path:
        # The time of the last change of status also catches a copy that kept its time of modification.
        stamps = [
            (str(file), (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files_of(path)
        ]
        key = hashlib.sha256(ascii((_RELEASE, purpose, str(path), stamps)).encode()).hexdigest()[:32]
        return self.workspace.root / "imports" / f"{key}.npz"

    def _write(self, path: Path, content: np.ndarray | Mapping[str, ArrayLike]) -> None:
        if not self.writable:
            return
        if not path.exists():
            self.written.append(path)
        if isinstance(content, Mapping):
            write_arrays(path, content)
        else:
            write_array(path, content)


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
