"""Relevance maps as a picture: a row of slices for each map, drawn over the anatomy."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from adtune.inference.relevance import RelevanceMaps

_HEIGHTS = (0.2, 0.32, 0.44, 0.56, 0.68, 0.8)  # of the axial slices, as shares of the volume
_COLOURS = "RdBu_r"


def relevance_figure(relevance: RelevanceMaps) -> Figure:
    """Axial slices from the bottom up, with the subject's left on the left, then the midline."""
    width, length, height = relevance.grid.extent_mm
    voxel = relevance.grid.voxel_mm
    widths = [width] * len(_HEIGHTS) + [length]
    rows = len(relevance.classes)
    figure = Figure(figsize=(10, 0.9 + rows * 9.4 * max(length, height) / sum(widths)), layout="constrained")
    axes = figure.subplots(rows, len(widths), squeeze=False, width_ratios=widths)
    levels = [int(share * relevance.background.shape[2]) for share in _HEIGHTS]
    cuts = [(2, level) for level in levels] + [(0, len(relevance.background) // 2)]
    aspects = [voxel[1] / voxel[0]] * len(levels) + [voxel[2] / voxel[1]]
    brightest = np.quantile(relevance.background, 0.999)
    strongest = np.quantile(np.abs(relevance.maps), 0.999) or 1.0
    for row, name, values in zip(axes, relevance.classes, relevance.maps / strongest, strict=True):
        for panel, (axis, index), aspect in zip(row, cuts, aspects, strict=True):
            _draw(panel, relevance.background.take(index, axis) / brightest, values.take(index, axis), aspect)
        row[0].set_ylabel(name, fontsize=12)
        for side, place in (("L", 0.06), ("R", 0.94)):
            row[0].text(place, 0.03, side, color="white", ha="center", transform=row[0].transAxes)
    bar = figure.colorbar(
        ScalarMappable(CenteredNorm(halfrange=1), _COLOURS), ax=axes, location="bottom", shrink=0.5, aspect=40
    )
    bar.set_ticks([-1, 1], labels=["Less signal here speaks for the class", "More signal does"])
    source = "one scan" if relevance.subjects == 1 else f"mean of {relevance.subjects} subjects, out of fold"
    figure.suptitle(f"Relevance: {source}{' (synthetic)' if relevance.synthetic else ''}", fontsize=11)
    return figure


def _draw(panel: Axes, anatomy: np.ndarray, values: np.ndarray, aspect: float) -> None:
    """Both slices are scaled to about 1. Weak relevance fades out, so that the anatomy shows."""
    opacity = np.clip((np.abs(values) - 0.2) / 0.4, 0, 0.9)
    panel.imshow(anatomy.T, "gray", vmin=0, vmax=1, origin="lower", aspect=aspect)
    panel.imshow(values.T, _COLOURS, vmin=-1, vmax=1, alpha=opacity.T, origin="lower", aspect=aspect)
    panel.set(xticks=[], yticks=[])
