"""Enough of a scan to recognise it again, and far too little to picture it.

A signature holds voxels of a patient's scan. What outlives the cohort or leaves the workspace holds
sketches instead: a few fixed random sums of those voxels, which keep the distances between scans.
So ``same_scan.matches`` compares sketches as it does signatures. A gallery's descriptors are such sums too.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from adtune.cohorts.identity.descriptors import MedianScan
from adtune.cohorts.identity.same_person import Gallery
from adtune.cohorts.identity.same_scan import SAMPLES, SIGNATURE_SHAPE, matches
from adtune.cohorts.spatial.grids import Grid
from adtune.workspace.arrays import read_array

if TYPE_CHECKING:
    from adtune.cohorts.preparation.steps import PreparedScan

SUMS = 128

# Stored sketches depend on these signs. NumPy promises never to change RandomState's stream.
_SIGNS = (np.random.RandomState(0).choice([-1, 1], (SAMPLES, SUMS)) / np.sqrt(SUMS)).astype(np.float32)


def sketch(signatures: np.ndarray) -> np.ndarray:
    """(..., views, SAMPLES) to (..., views, SUMS)."""
    return np.asarray(signatures, np.float32) @ _SIGNS


@dataclass(frozen=True, eq=False)
class ScanQuery:
    """A scan to look for: its signature, and its descriptors by the digests of galleries' medians."""

    signature: np.ndarray
    descriptors: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, scan: "PreparedScan", grid: Grid, galleries: Iterable[Gallery]) -> "ScanQuery":
        medians = {gallery.median.digest: gallery.median for gallery in galleries}
        return cls(scan.signature, {key: each.describe(scan.volume, grid) for key, each in medians.items()})


def same_scans(queries: Sequence[ScanQuery], sketches: np.ndarray) -> list[tuple[int, int]]:
    """Pairs (index into ``queries``, index into ``sketches``)."""
    return matches(sketch(np.array([query.signature for query in queries])), sketches)


def same_people(queries: Sequence[ScanQuery], gallery: Gallery) -> list[tuple[int, int]]:
    """Pairs (index into ``queries``, index into ``gallery``)."""
    return gallery.matches(descriptors_of(queries, gallery))


def descriptors_of(queries: Sequence[ScanQuery], gallery: Gallery) -> np.ndarray:
    return np.array([query.descriptors[gallery.median.digest] for query in queries])


@dataclass(frozen=True, eq=False)
class KnownScans:
    """The scans of a model's training subjects. Without a ``gallery``, only unchanged copies are found."""

    sketches: np.ndarray
    gallery: Gallery | None

    def find(self, queries: Sequence[ScanQuery]) -> set[int]:
        """The positions of the queries that show one of these people."""
        pairs = same_scans(queries, self.sketches)
        if self.gallery:
            pairs += same_people(queries, self.gallery)
        return {index for index, _ in pairs}

    def save(self, path: Path) -> None:
        """As one array, with a gallery as a record of its parts, so that deleting one file removes it all."""
        if self.gallery is None:
            np.save(path, self.sketches)
            return
        parts = {
            "sketches": self.sketches,
            "descriptors": self.gallery.descriptors,
            "owners": np.unique(self.gallery.owners, return_inverse=True)[1],
            "median": self.gallery.median.volume,
            "affine": self.gallery.median.grid.affine,
        }
        fields = [(name, part.dtype, part.shape) for name, part in parts.items()]
        np.save(path, np.array(tuple(parts.values()), dtype=fields))

    @classmethod
    def load(cls, path: Path) -> "KnownScans":
        stored = read_array(path)
        if stored.dtype.names is None:
            return cls(stored.reshape(len(stored), SIGNATURE_SHAPE[0], SUMS), None)
        median = MedianScan(stored["median"], Grid(stored["median"].shape, stored["affine"]))
        return cls(stored["sketches"], Gallery(median, stored["descriptors"], stored["owners"]))
