"""The cohorts of a workspace. Each is kept for good, so that earlier searches stay tied to theirs.

cohorts/current.json                   the fingerprint of the latest import
cohorts/FINGERPRINT/cohort.json        its scans, and what was skipped or flagged
cohorts/FINGERPRINT/signatures.npy     one signature for each of those scans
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

from adtune.cohorts.duplicates import SIGNATURE_SHAPE
from adtune.cohorts.leakage import History
from adtune.cohorts.records import Note, ScanRecord, TaskCohort, task_cohort
from adtune.cohorts.subjects import ADNI_ID
from adtune.errors import InputError
from adtune.workspace.files import read_json, write_json
from adtune.workspace.root import Workspace

if TYPE_CHECKING:
    from adtune.cohorts.preparation import Preparation


@dataclass(frozen=True, eq=False)
class StoredCohort:
    """``scans`` are sorted by subject and visit. ``rejected`` failed quality control, and are in no split."""

    workspace: Workspace
    fingerprint: str
    synthetic: bool
    shape: tuple[int, ...]
    affine: np.ndarray
    scans: tuple[ScanRecord, ...]
    rejected: tuple[ScanRecord, ...]
    skipped: tuple[Note, ...]
    flagged: tuple[Note, ...]

    @property
    def folder(self) -> Path:
        return _cohorts(self.workspace) / self.fingerprint

    @property
    def adni(self) -> bool:
        return not self.synthetic and all(ADNI_ID.fullmatch(scan.subject) for scan in self.scans)

    @cached_property
    def preparation(self) -> "Preparation":
        from adtune.cohorts.preparation import Preparation

        return Preparation.load(self.folder)

    def task(self, task: str, split: str) -> TaskCohort[ScanRecord]:
        return task_cohort((scan for scan in self.scans if scan.split == split), task)

    def path(self, record: ScanRecord) -> Path:
        return volume_path(self.workspace, record.digest)

    def read(self, record: ScanRecord) -> np.ndarray:
        """The prepared volume, (X, Y, Z) float32."""
        return read_volume(self.workspace, record.digest)

    def signatures(self, records: Iterable[ScanRecord]) -> np.ndarray:
        positions = {scan.digest: position for position, scan in enumerate(self.scans)}
        stored = np.load(self.folder / "signatures.npy", mmap_mode="r")
        return np.array(stored[[positions[record.digest] for record in records]])


def _cohorts(workspace: Workspace) -> Path:
    return workspace.root / "cohorts"


def volume_path(workspace: Workspace, digest: str) -> Path:
    return workspace.root / "scans" / f"{digest}.npy"


def read_volume(workspace: Workspace, digest: str) -> np.ndarray:
    path = volume_path(workspace, digest)
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"The stored scan {path} is missing or damaged. Delete it and import again."
        ) from error


def load_cohort(workspace: Workspace, fingerprint: str | None = None) -> StoredCohort:
    """The current cohort, or an earlier one. No scan is read."""
    current = _cohorts(workspace) / "current.json"
    if fingerprint is None and not current.is_file():
        raise InputError(f"{workspace.root} has no cohort yet. Run 'adtune import TABLE' to its end.")
    fingerprint = fingerprint or read_json(current)["fingerprint"]
    path = _cohorts(workspace) / fingerprint / "cohort.json"
    if not path.is_file():
        raise InputError(
            f"The cohort {fingerprint} is missing from {workspace.root}. Import its table again."
        )
    content = read_json(path)
    return StoredCohort(
        workspace=workspace,
        fingerprint=fingerprint,
        synthetic=content["synthetic"],
        shape=tuple(content["shape"]),
        affine=np.array(content["affine"]),
        scans=tuple(ScanRecord(**scan) for scan in content["scans"]),
        rejected=tuple(ScanRecord(**scan) for scan in content["rejected"]),
        skipped=tuple(Note(**note) for note in content["skipped"]),
        flagged=tuple(Note(**note) for note in content["flagged"]),
    )


def load_history(workspace: Workspace) -> History:
    scans: list[ScanRecord] = []
    signatures = [np.empty((0, *SIGNATURE_SHAPE), np.float32)]
    for path in sorted(_cohorts(workspace).glob("[0-9a-f]*/cohort.json")):
        cohort = load_cohort(workspace, path.parent.name)
        seen = {(scan.subject, scan.digest) for scan in scans}
        new = [scan for scan in cohort.scans if (scan.subject, scan.digest) not in seen]
        scans += new
        signatures.append(cohort.signatures(new))
    return History(scans, np.concatenate(signatures))


def fingerprint_of(scans: Sequence[ScanRecord], recipe_digest: str, synthetic: bool) -> str:
    """It covers whatever can change a result, and not where the files lay or how visits were spelled."""
    facts = [(s.subject, s.diagnosis, s.age, s.sex, s.site, s.split, s.digest) for s in scans]
    return hashlib.sha256(json.dumps([facts, recipe_digest, synthetic]).encode()).hexdigest()[:16]


def save_cohort(cohort: StoredCohort, preparation: "Preparation", signatures: np.ndarray) -> None:
    """Make ``cohort`` the current one. A crash leaves the one before it current."""
    content = {
        "synthetic": cohort.synthetic,
        "shape": cohort.shape,
        "affine": cohort.affine.tolist(),
        **{
            name: list(map(asdict, getattr(cohort, name)))
            for name in ("scans", "rejected", "skipped", "flagged")
        },
    }
    if not cohort.folder.exists():
        cohort.folder.parent.mkdir(exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=cohort.folder.parent, prefix=".partial-"))
        preparation.save(partial)
        np.save(partial / "signatures.npy", signatures)
        partial.rename(cohort.folder)
    write_json(cohort.folder / "cohort.json", content)
    write_json(_cohorts(cohort.workspace) / "current.json", {"fingerprint": cohort.fingerprint})
