"""Enough of a scan to recognise it again, and far too little to picture it.

A signature holds voxels of a patient's scan. What outlives the cohort or leaves the workspace holds
sketches instead: a few fixed random sums of those voxels, which keep the distances between scans.
So ``duplicates.matches`` compares sketches as it does signatures.
"""

import numpy as np

from adtune.cohorts.duplicates import SAMPLES

SUMS = 128

# Stored sketches depend on these signs. NumPy promises never to change RandomState's stream.
_SIGNS = (np.random.RandomState(0).choice([-1, 1], (SAMPLES, SUMS)) / np.sqrt(SUMS)).astype(np.float32)


def sketch(signatures: np.ndarray) -> np.ndarray:
    """(..., views, SAMPLES) to (..., views, SUMS)."""
    return np.asarray(signatures, np.float32) @ _SIGNS
