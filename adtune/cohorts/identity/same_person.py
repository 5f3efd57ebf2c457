"""Recognising the person in a scan, among the scans of a gallery, by their descriptors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from adtune.cohorts.identity.descriptors import MedianScan

# benchmarks/quality/recognition.py measures how far two people stay below this score, and copies above it.
MATCH = 0.7
# With fewer, the median is no average brain, and nothing shows how alike two people can be.
FEWEST_SUBJECTS = 6

_FURTHEST_RANK = 8
# Where everybody looks alike, small differences in correlation mean nothing.
_LEAST_ROOM = 0.25
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Gallery:
    """Known scans. ``descriptors`` are (N, *DESCRIPTOR_SHAPE), and ``owners`` number their subjects."""

    median: MedianScan
    descriptors: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, median: MedianScan, descriptors: np.ndarray, subjects: Sequence[str]) -> "Gallery":
        return cls(median, descriptors, np.unique(subjects, return_inverse=True)[1])

    def part(self, positions: Sequence[int]) -> "Gallery":
        return Gallery(self.median, self.descriptors[list(positions)], self.owners[list(positions)])

    def matches(self, descriptors: np.ndarray) -> list[tuple[int, int]]:
        """Sorted pairs (index into ``descriptors``, index into the gallery) that show one person."""
        return _above_match(self.scores(descriptors))

    def matches_within(self) -> list[tuple[int, int]]:
        """Sorted pairs of its own scans, the lower index first, that show one person under two ids."""
        pairs = _above_match(self.scores(self.descriptors, self.owners))
        return sorted({(min(pair), max(pair)) for pair in pairs})

    def scores(self, descriptors: np.ndarray, owners: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """For each descriptor, its (N,) scores. With ``owners``, a scan's own subject is passed over.

        A score is 1 for the same image, and 0 for a correlation like that with the eighth closest subject,
        or a closer one in a small gallery. So a scanner or a disease that several share raises no score,
        and a few copies of each person lower none.
        """
        order = np.argsort(self.owners, kind="stable")
        starts = np.unique(self.owners[order], return_index=True)[1]
        if len(starts) < FEWEST_SUBJECTS:
            return
        rank = int(np.clip(len(starts) // 4, 3, _FURTHEST_RANK))
        known = np.ascontiguousarray(self.descriptors[:, 0].T)
        for start in range(0, len(descriptors), _BLOCK):
            block = descriptors[start : start + _BLOCK]
            correlations = np.maximum(block[:, 0] @ known, block[:, 1] @ known)
            if owners is not None:
                correlations[owners[start : start + _BLOCK, None] == self.owners] = -1
            by_subject = np.maximum.reduceat(correlations[:, order], starts, axis=1)
            usual = np.maximum(np.partition(by_subject, -rank, axis=1)[:, -rank, None], 0)
            yield from (correlations - usual) / np.maximum(1 - usual, _LEAST_ROOM)


def _above_match(scores: Iterator[np.ndarray]) -> list[tuple[int, int]]:
    return [(index, int(known)) for index, row in enumerate(scores) for known in np.flatnonzero(row >= MATCH)]
