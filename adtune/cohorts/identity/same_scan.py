"""Recognising a scan after it was rescaled, reoriented or saved in another format.

A signature has two views of a scan: as it was read, which no import option changes, and as it was prepared,
which survives cropping and resampling. Either one is enough for a match. A signature needs no other scan, so
it works before alignment and in any cohort. ``same_person`` finds a person whose scan was changed further.
"""

from itertools import product

import numpy as np

SAMPLES = 1024
SIGNATURE_SHAPE = (2, SAMPLES)

# Distances are between views of unit length. Rounding to 8 bits stays within the first.
_CERTAIN = 0.0015
_POSSIBLE = 0.03
# Between those two, a copy must be this much nearer than the scans around it are to each other. That adapts
# to how alike different people look, which depends on the scanner and on smoothing.
_NEIGHBOUR_RATIO = 0.35
_NEIGHBOURS = 8
_SEARCH_DIMENSIONS = 12

# Roberts' low-discrepancy sequence, as fractions of each axis. Stored signatures depend on these points.
_POINTS = 0.1 + 0.8 * (np.arange(1, SAMPLES + 1)[:, None] / 1.2207440846057596 ** np.arange(1, 4) % 1)


def view(volume: np.ndarray) -> np.ndarray:
    """(SAMPLES,) sums of voxels with zero mean and unit length, the same however the volume is mirrored."""
    points = tuple((_POINTS * volume.shape).astype(int).T)
    samples = np.zeros(SAMPLES)
    for x, y, z in product((1, -1), repeat=3):
        samples += volume[::x, ::y, ::z][points]
    samples -= samples.mean()
    return (samples / (np.linalg.norm(samples) or 1)).astype(np.float32)


def matches(signatures_a: np.ndarray, signatures_b: np.ndarray) -> list[tuple[int, int]]:
    """Sorted pairs (index into a, index into b) that are the same scan. Both are (N, views, values)."""
    if not len(signatures_a) or not len(signatures_b):
        return []
    first, second = np.asarray(signatures_a), np.asarray(signatures_b)
    pairs = set()
    for index in range(first.shape[1]):
        pairs.update(_matching_views(first[:, index], second[:, index]))
    return sorted(pairs)


def are_identical(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two signatures differ by no more than rounding."""
    return bool(np.linalg.norm(first - second, axis=1).min() <= _CERTAIN)


def _matching_views(queries: np.ndarray, known: np.ndarray) -> list[tuple[int, int]]:
    from scipy.spatial import KDTree

    # A tree over a few random directions proposes neighbours, so that not every pair is compared.
    shape = known.shape[1], _SEARCH_DIMENSIONS
    directions = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    ranks = range(1, min(_NEIGHBOURS, len(known)) + 1)
    _, proposed = KDTree(known @ directions).query(queries @ directions, k=ranks, eps=1)
    pairs = []
    for index, (query, neighbours) in enumerate(zip(queries, proposed, strict=True)):
        if not query.any():
            continue
        distances = np.linalg.norm(known[neighbours] - query, axis=1)
        limit = np.clip(
            _NEIGHBOUR_RATIO * _spacing(np.vstack([query, known[neighbours]])), _CERTAIN, _POSSIBLE
        )
        pairs += [(index, int(neighbour)) for neighbour in neighbours[distances <= limit]]
    return pairs


def _spacing(views: np.ndarray) -> float:
    """The usual distance from one of ``views`` to its second nearest, since the nearest may be a copy."""
    distances = np.linalg.norm(views[:, None] - views, axis=2)
    others = [np.sort(row[row > _CERTAIN]) for row in distances]
    return float(np.median([row[1] if len(row) > 1 else 0 for row in others]))
