"""The cohorts of a workspace. Each is kept for good, so that earlier searches stay tied to theirs.

workspace.json                         the fingerprints of all imports
cohorts/current.json                   the fingerprint of the latest import
cohorts/FINGERPRINT/cohort.json        its scans, and what was skipped or flagged
cohorts/FINGERPRINT/signatures.npy     one signature for each of those scans
cohorts/FINGERPRINT/gallery.npz        a cache: see ``galleries``
cohorts/FINGERPRINT/preparation.*      how they were prepared
scans/DIGEST.npy                       a prepared volume, shared by the cohorts that have it
"""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from adtune.cohorts.identity.same_scan import SIGNATURE_SHAPE
from adtune.cohorts.records import CV, TEST, Note, ScanRecord, TaskCohort, task_cohort
from adtune.cohorts.spatial.grids import Grid
from adtune.cohorts.splits.leakage import History
from adtune.cohorts.tables.subject_ids import ADNI_ID, subject_key
from adtune.tasks import DIAGNOSES, Task
from adtune.workspace.arrays import read_array, read_arrays, write_array
from adtune.workspace.cohorts.index import (
    all_fingerprints,
    cohorts_folder,
    current_fingerprint,
    make_current,
    opened_subjects,
)
from adtune.workspace.files import DamagedFile, read_json, reading, write_json
from adtune.workspace.root import Workspace

if TYPE_CHECKING:
    from adtune.cohorts.preparation.steps import Preparation

_REPEAT = "Restore it from a backup, or repeat the import that made it, with the same tables and options."
_START_ANEW = "Failing that, import into a new workspace."

_SCANS, _NOTES = TypeAdapter(tuple[ScanRecord, ...]), TypeAdapter(tuple[Note, ...])
_LISTS: dict[str, TypeAdapter] = {"scans": _SCANS, "rejected": _SCANS, "skipped": _NOTES, "flagged": _NOTES}


@dataclass(frozen=True, eq=False)
class StoredCohort:
    """``scans`` are sorted by subject and visit. ``rejected`` failed quality control, and are in no split."""

    workspace: Workspace
    fingerprint: str
    synthetic: bool
    grid: Grid
    scans: tuple[ScanRecord, ...]
    rejected: tuple[ScanRecord, ...]
    skipped: tuple[Note, ...]
    flagged: tuple[Note, ...]
    checked: bool = True  # Whether its import looked for changed copies of a scan

    @property
    def folder(self) -> Path:
        return cohorts_folder(self.workspace) / self.fingerprint

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    @property
    def adni(self) -> bool:
        return not self.synthetic and all(ADNI_ID.fullmatch(scan.subject) for scan in self.scans)

    @cached_property
    def preparation(self) -> "Preparation":
        from adtune.cohorts.preparation.storage import load_preparation

        arrays = self.folder / "preparation.npz"
        with reading(arrays, _REPEAT):
            _require("typical" in read_arrays(arrays))
        with reading(self.folder / "preparation.json", _REPEAT):
            preparation = load_preparation(self.folder)
            _require(preparation.grid.shape == self.shape)
            _require(np.array_equal(preparation.grid.affine, self.grid.affine))
            quality = preparation.quality
            _require(quality and np.isfinite([quality.correlation, quality.spread]).all())
            preparation.describe()  # It fails on an unknown alignment or scaling.
        return preparation

    def task(self, task: Task, split: str) -> TaskCohort[ScanRecord]:
        return task_cohort((scan for scan in self.scans if scan.split == split), task)

    def path(self, record: ScanRecord) -> Path:
        return volume_path(self.workspace, record.digest)

    def read(self, record: ScanRecord) -> np.ndarray:
        """The prepared volume, (X, Y, Z) float32."""
        return read_volume(self.workspace, record.digest)

    def signatures(self, records: Iterable[ScanRecord]) -> np.ndarray:
        positions = {scan.digest: position for position, scan in enumerate(self.scans)}
        path = self.folder / "signatures.npy"
        with reading(path, _REPEAT):
            stored = read_array(path)
            _require(stored.shape == (len(self.scans), *SIGNATURE_SHAPE) and stored.dtype == np.float32)
            lengths = np.einsum("nvs,nvs->nv", stored, stored)
            _require(stored.any() and (np.isclose(lengths, 1, atol=1e-4) | (lengths == 0)).all())
        return stored[[positions[record.digest] for record in records]]


def _require(condition: object) -> None:
    """Inside ``reading``, for content that loads but is not what was stored."""
    if not condition:
        raise ValueError("unexpected content")


def volume_digest(volume: np.ndarray) -> str:
    return hashlib.sha256(volume.data).hexdigest()[:32]


def volume_path(workspace: Workspace, digest: str) -> Path:
    return workspace.root / "scans" / f"{digest}.npy"


def read_volume(workspace: Workspace, digest: str) -> np.ndarray:
    path = volume_path(workspace, digest)
    with reading(path, _REPEAT):
        volume = read_array(path)
        _require(volume.ndim == 3 and volume.dtype == np.float32 and volume_digest(volume) == digest)
    return volume


def load_cohort(workspace: Workspace, fingerprint: str | None = None) -> StoredCohort:
    """The current cohort, or an earlier one. No scan is read."""
    fingerprint = fingerprint or current_fingerprint(workspace)
    path = cohorts_folder(workspace) / fingerprint / "cohort.json"
    with reading(path, _REPEAT):
        content = read_json(path)
        cohort = StoredCohort(
            workspace=workspace,
            fingerprint=fingerprint,
            synthetic=content["synthetic"],
            grid=Grid(tuple(map(int, content["shape"])), np.array(content["affine"], float).reshape(4, 4)),
            checked=content.get("checked", False),
            **{name: adapter.validate_python(content[name]) for name, adapter in _LISTS.items()},
        )
        _require(cohort.scans and len(cohort.shape) == 3 and isinstance(cohort.synthetic, bool))
        _require(all(scan.split in (CV, TEST) and scan.diagnosis in DIAGNOSES for scan in cohort.scans))
    return cohort


def check_cohorts(workspace: Workspace) -> tuple[list[StoredCohort], dict[str, DamagedFile]]:
    """The cohorts, oldest first, up to the first whose record of the test set is lost. And all those lost.

    While one is lost, only an import that gives its fingerprint again is safe, since that covers the split.
    """
    whole: list[StoredCohort] = []
    lost: dict[str, DamagedFile] = {}
    why = "Without it, a subject of the test set could move into training."
    for fingerprint in all_fingerprints(workspace):
        try:
            cohort = load_cohort(workspace, fingerprint)
            cohort.signatures([])
        except DamagedFile as error:
            lost[fingerprint] = DamagedFile(str(error).replace(_REPEAT, f"{why} {_REPEAT} {_START_ANEW}"))
        if not lost:
            whole.append(cohort)
    known = {subject_key(scan.subject) for cohort in whole for scan in cohort.scans}
    if not lost and (unknown := opened_subjects(workspace) - known):
        raise DamagedFile(
            f"A cohort is missing from {cohorts_folder(workspace)}: {len(unknown)} subjects whose test "
            f"results were seen are in none. {why} Restore it from a backup. {_START_ANEW}"
        )
    return whole, lost


def load_cohorts(workspace: Workspace) -> list[StoredCohort]:
    """All of them, oldest first. Raises ``DamagedFile`` if any is lost."""
    cohorts, lost = check_cohorts(workspace)
    if lost:
        raise next(iter(lost.values()))
    return cohorts


def history_of(cohorts: Sequence[StoredCohort]) -> History:
    scans: dict[tuple[str, str], ScanRecord] = {}
    signatures = [np.empty((0, *SIGNATURE_SHAPE), np.float32)]
    for cohort in cohorts:
        new = {key: scan for scan in cohort.scans if (key := (scan.subject, scan.digest)) not in scans}
        scans |= new
        signatures.append(cohort.signatures(new.values()))
    return History(list(scans.values()), np.concatenate(signatures))


def fingerprint_of(scans: Sequence[ScanRecord], preparation: "Preparation", synthetic: bool) -> str:
    """It covers whatever can change a result, and not where the files lay or how visits were spelled."""
    facts = [(s.subject, s.diagnosis, s.age, s.sex, s.site, s.split, s.digest) for s in scans]
    return hashlib.sha256(json.dumps([facts, preparation.digest, synthetic]).encode()).hexdigest()[:16]


def save_cohort(cohort: StoredCohort, preparation: "Preparation", signatures: np.ndarray) -> None:
    """Make ``cohort`` the current one. A crash leaves the one before it current.

    If it is stored already, its damaged files are written again.
    """
    from adtune.cohorts.preparation.storage import save_preparation

    _, lost = check_cohorts(cohort.workspace)
    if lost and cohort.fingerprint not in lost:
        raise DamagedFile(f"{next(iter(lost.values()))} This import gives another cohort, so it is refused.")
    content = {
        "synthetic": cohort.synthetic,
        "checked": cohort.checked,
        "shape": cohort.shape,
        "affine": cohort.grid.affine.tolist(),
        **{name: list(map(asdict, getattr(cohort, name))) for name in _LISTS},
    }
    # Now, while the files' times still show which folders a crash has left.
    cohort.workspace.record_cohorts(all_fingerprints(cohort.workspace))
    cohort.folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cohort.folder.parent, prefix=".partial-") as scratch:
        partial = Path(scratch, "cohort")
        partial.mkdir(mode=0o700)
        save_preparation(preparation, partial)
        write_array(partial / "signatures.npy", signatures)
        write_json(partial / "cohort.json", content)
        if cohort.folder.exists():
            # Models share a stored preparation, so a whole one stays as it is.
            for file in partial.glob("preparation.*") if _has_preparation(cohort) else ():
                file.unlink()
            for file in sorted(partial.iterdir()):
                file.replace(cohort.folder / file.name)
        else:
            partial.rename(cohort.folder)
    make_current(cohort.workspace, cohort.fingerprint, restored=bool(lost))


def _has_preparation(cohort: StoredCohort) -> bool:
    try:
        return cohort.preparation is not None
    except DamagedFile:
        return False
