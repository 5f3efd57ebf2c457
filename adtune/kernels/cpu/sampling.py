"""A batch drawn from the cohort: warped, scaled and centred in one pass. A task is one plane of it."""

from typing import Any

import numpy as np

from adtune.kernels.cpu.compiling import inline, kernel, routine
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import at, load_first, store_first
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import (
    absolute,
    at_least,
    at_most,
    counting_from,
    floor,
    fma,
    permute,
    splat,
    where,
)


def draw_batch(
    scans: np.ndarray,
    rows: np.ndarray,
    warp: np.ndarray,
    gain: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
) -> np.ndarray:
    """As ``Engine.draw``, without the channel axis. A ``warp`` of no folds leaves the scans in place."""
    batch = empty(*rows.shape, *scans.shape[1:])
    _draw(current_team(), scans, rows, warp, gain, centre, scale, batch)
    return batch


@kernel
def _draw(
    team: Team,
    scans: np.ndarray,
    rows: np.ndarray,
    warp: np.ndarray,
    gain: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    batch: np.ndarray,
) -> None:
    for_each(team, rows.size * scans.shape[1], _draw_plane, (scans, rows, warp, gain, centre, scale, batch))


@routine
def _draw_plane(
    task: int,
    _: int,
    scans: np.ndarray,
    rows: np.ndarray,
    warp: np.ndarray,
    gain: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    batch: np.ndarray,
) -> None:
    size_x, size_y, size_z = scans.shape[1:]
    number, x = divmod(task, size_x)
    fold, scan = divmod(number, rows.shape[1])
    row, brightness, factor = rows[fold, scan], gain[fold, scan], scale[fold]
    for y in range(size_y):
        for z in range(0, size_z, WIDTH):
            if len(warp):
                values = _interpolate(scans, row, warp, fold, scan, x, y, z)
            else:
                values = load_first(at(scans, (row, x, y)) + z, size_z - z)
            if centre.size > len(centre):
                middle = load_first(at(centre, (fold, x, y)) + z, size_z - z)
            else:
                middle = splat(centre[fold, 0, 0, 0])
            store_first(
                at(batch, (fold, scan, x, y)) + z, size_z - z, (values * brightness - middle) * factor
            )


@inline
def _interpolate(
    scans: np.ndarray, row: int, warp: np.ndarray, fold: int, scan: int, x: int, y: int, z: int
) -> Any:
    size_x, size_y, size_z = scans.shape[1:]
    offsets = (x - (size_x - 1) / 2, y - (size_y - 1) / 2, z - (size_z - 1) / 2)
    from_x, low_x, high_x = _sources(at(warp, (fold, scan, 0)), offsets, size_x)
    from_y, low_y, high_y = _sources(at(warp, (fold, scan, 1)), offsets, size_y)
    from_z, low_z, high_z = _sources(at(warp, (fold, scan, 2)), offsets, size_z)
    below = floor(from_z)
    values = splat(0)
    for k in range(low_z, high_z + 1, WIDTH):
        lanes = below - k
        lower = upper = splat(0)
        for i in range(low_x, high_x + 1):
            for j in range(low_y, high_y + 1):
                weight = _tent(from_x - i) * _tent(from_y - j)
                source = at(scans, (row, i, j)) + k
                lower = fma(weight, permute(load_first(source, size_z - k), lanes), lower)
                upper = fma(weight, permute(load_first(source + 1, size_z - k - 1), lanes), upper)
        values = where(lanes < 0, values, fma(from_z - below, upper - lower, lower))
    return values


@inline
def _sources(line: Any, offsets: tuple[float, float, float], size: int) -> tuple[Any, int, int]:
    start = line[0] * offsets[0] + line[1] * offsets[1] + line[2] * offsets[2] + line[3] + (size - 1) / 2
    end = start + line[2] * (WIDTH - 1)
    coordinates = at_most(at_least(fma(counting_from(0), line[2], start), 0), size - 1)
    low, high = int(min(start, end) - 1e-3), int(max(start, end) + 1)
    return coordinates, min(max(low, 0), size - 1), min(max(high, 0), size - 1)


@inline
def _tent(distance: Any) -> Any:
    return at_least(1 - absolute(distance), 0)
