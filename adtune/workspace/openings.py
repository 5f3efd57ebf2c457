"""The record of each look at sealed subjects.

    openings/ID.json    when, by which command, for which searches, and the subjects' keys
    openings/ID.npy     the sketches of their scans

An opening belongs to the subjects and their scans, not to a cohort or a search, so it still counts after
another import, under other ids, and when the search is gone.
"""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from adtune.cohorts.identity.same_person import Gallery
from adtune.cohorts.identity.same_scan import matches
from adtune.cohorts.records import TEST
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.workspace.aliases import with_aliases
from adtune.workspace.arrays import read_array, write_array
from adtune.workspace.cohorts.galleries import covering_cohorts, load_gallery
from adtune.workspace.cohorts.store import StoredCohort, history_of, load_cohorts
from adtune.workspace.files import read_json, reading, write_json
from adtune.workspace.root import Workspace
from adtune.workspace.sketches import ScanQuery, same_people, same_scans, sketch


class Opening:
    """One command's look at the sealed subjects of any of the workspace's cohorts, whatever their task.

    It is on record from when it first reaches one of them.
    """

    def __init__(self, workspace: Workspace, command: str, searches: Sequence[str]) -> None:
        self._workspace = workspace
        self._galleries: dict[StoredCohort, Gallery] | None = None
        self._reached: set[str] = set()
        self._file = _folder(workspace) / f"{uuid.uuid4().hex}.json"
        self._about = {"time": time.time(), "command": command, "searches": list(searches)}

    @cached_property
    def _cohorts(self) -> list[StoredCohort]:
        return load_cohorts(self._workspace)

    @cached_property
    def _sealed(self) -> tuple[list[str], np.ndarray]:
        """Each sealed scan's subject key, and its sketch."""
        history = history_of(self._cohorts)
        sealed = [index for index, scan in enumerate(history.scans) if scan.split == TEST]
        keys = [subject_key(history.scans[index].subject) for index in sealed]
        return keys, sketch(history.signatures[sealed])

    def load_galleries(self) -> dict[StoredCohort, Gallery]:
        """Those that a query needs descriptors for."""
        if self._galleries is None:
            cohorts = covering_cohorts(self._cohorts, [TEST])
            self._galleries = {cohort: gallery for cohort in cohorts if (gallery := load_gallery(cohort))}
        return self._galleries

    @contextmanager
    def rollback_on_error(self, *results: Path) -> Iterator[None]:
        """For a block that reaches subjects, keeps its ``results``, and last of all writes them for the user.

        If it fails, the user has seen nothing. So the opening is taken back, and the results with it.
        """
        new = [file for file in results if not file.exists()]
        try:
            yield
        except BrokenPipeError:  # The reader has seen a part.
            raise
        except BaseException:
            for file in (*new, self._file, self._file.with_suffix(".npy")):
                file.unlink(missing_ok=True)
            raise

    def record_subjects(self, subjects: Sequence[str]) -> None:
        """Record those of them that are sealed. Call this before showing anything about them."""
        self._record({subject_key(subject) for subject in subjects})

    def record_scans(self, queries: Sequence[ScanQuery]) -> set[int]:
        """Likewise for scans of unknown subjects. Returns the positions of the sealed ones."""
        keys, sketches = self._sealed
        pairs = [(index, keys[known]) for index, known in same_scans(queries, sketches)]
        for cohort, gallery in self.load_galleries().items():
            found = ((index, cohort.scans[known]) for index, known in same_people(queries, gallery))
            pairs += [(index, subject_key(scan.subject)) for index, scan in found if scan.split == TEST]
        self._record({key for _, key in pairs})
        return {index for index, _ in pairs}

    def _record(self, reached: set[str]) -> None:
        if not reached:  # As for a stored result, which needs no cohort to be read
            return
        keys, sketches = self._sealed
        if new := reached.intersection(keys) - self._reached:
            self._reached |= new
            write_array(self._file.with_suffix(".npy"), sketches[[key in self._reached for key in keys]])
            write_json(self._file, self._about | {"subjects": sorted(self._reached)})


def count_openings(workspace: Workspace, cohort: StoredCohort) -> int:
    """How many openings have reached any subject of this cohort's test set."""
    sealed = [scan for scan in cohort.scans if scan.split == TEST]
    keys = with_aliases(workspace, (subject_key(scan.subject) for scan in sealed))
    sketches = sketch(cohort.signatures(sealed))

    def overlaps(file: Path) -> bool:
        with reading(file):
            if not keys.isdisjoint(read_json(file)["subjects"]):
                return True
        with reading(file.with_suffix(".npy")):
            seen = read_array(file.with_suffix(".npy"))
        return bool(matches(seen, sketches))

    return sum(overlaps(file) for file in _folder(workspace).glob("[!.]*.json"))


def _folder(workspace: Workspace) -> Path:
    return workspace.root / "openings"
