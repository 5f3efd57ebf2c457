"""A picture of many scans at once, for checking them by eye."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from adtune.cohorts.spatial.grids import Grid

_COLUMNS = 5
_TILE_INCHES = (3.4, 1.45)
_TITLE_INCHES = 0.5
_COLOURS = {"": "white", "flagged": "gold", "left out": "tomato"}


@dataclass(frozen=True, eq=False)
class Tile:
    """``state`` is empty, "flagged" or "left out"."""

    caption: str
    state: str
    volume: np.ndarray


def draw_contact_sheet(path: Path, title: str, tiles: Iterable[Tile], count: int, grid: Grid) -> None:
    """Three slices through the middle of each of ``count`` scans, with the left on the left."""
    rows = math.ceil(count / _COLUMNS)
    height = rows * _TILE_INCHES[1] + _TITLE_INCHES
    figure = Figure(figsize=(_COLUMNS * _TILE_INCHES[0], height), facecolor="black")
    figure.suptitle(title, color="white", y=1 - 0.1 / height)
    layout = figure.add_gridspec(
        rows,
        _COLUMNS,
        left=0.005,
        right=0.995,
        bottom=0.005,
        top=1 - 1.3 * _TITLE_INCHES / height,
        hspace=0.25,
        wspace=0.04,
    )
    for position, tile in enumerate(tiles):
        axes = figure.add_subplot(layout[position])
        axes.set_axis_off()
        caption = f"{tile.caption}  {tile.state}"
        axes.set_title(caption, color=_COLOURS[tile.state], fontsize=9, pad=2, parse_math=False)
        brightest = np.percentile(tile.volume, 99.8)
        left = 0.0
        for axis in (2, 1, 0):
            width, tall = np.delete(grid.extent_mm, axis)
            # Just beside the midline, a sagittal slice shows cortex and not the gap between hemispheres.
            cut = tile.volume.take(int(grid.shape[axis] * (0.53 if axis == 0 else 0.5)), axis=axis)
            extent = (left, left + width, -tall / 2, tall / 2)
            axes.imshow(cut.T, cmap="inferno", vmin=0, vmax=brightest, origin="lower", extent=extent)
            left += width
        axes.set(xlim=(0, left), ylim=(-grid.extent_mm[1:].max() / 2, grid.extent_mm[1:].max() / 2))
    figure.savefig(path, dpi=100)
