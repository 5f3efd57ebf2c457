"""How well a relevance map finds the phantom's planted regions."""

import numpy as np

from adtune.inference.relevance import RelevanceMaps
from adtune.preprocessing.intensity import foreground

PLANTED = 0.3  # of the regions' full strength


def concentration(relevance: RelevanceMaps, regions: np.ndarray) -> list[float]:
    """For each class, the mean size of relevance in the planted regions over that in the whole brain."""
    brain = foreground(relevance.background)
    return [float(size[regions > PLANTED].mean() / size[brain].mean()) for size in np.abs(relevance.maps)]
