"""A batch drawn from the cohort: warped, scaled and centred in one pass. A task is one plane of it."""

from typing import NamedTuple

import numpy as np

from adtune.kernels.cpu.compiling import kernel, routine
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import empty
from adtune.kernels.cpu.pointers import at, load_first, store_first, stream
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import splat
from adtune.kernels.cpu.warping import warp_plane


class Draw(NamedTuple):
    """The arguments of ``Engine.draw``. A ``warp`` of no folds leaves the scans in place."""

    scans: np.ndarray
    rows: np.ndarray
    warp: np.ndarray
    gain: np.ndarray
    centre: np.ndarray
    scale: np.ndarray


def draw_batch(draw: Draw) -> np.ndarray:
    """(F, B, X, Y, Z)."""
    batch = empty(*draw.rows.shape, *draw.scans.shape[1:])
    _draw(current_team(), draw, batch)
    return batch


@kernel
def _draw(team: Team, draw: Draw, batch: np.ndarray) -> None:
    for_each(team, draw.rows.size * batch.shape[2], _draw_plane, (draw, batch))


@routine
def _draw_plane(task: int, _: int, draw: Draw, batch: np.ndarray) -> None:
    scans, rows, warp, gain, centre, scale = draw
    size_x, size_y, size_z = shape = scans.shape[1:]
    number, x = divmod(task, size_x)
    fold, scan = divmod(number, rows.shape[1])
    source, target = at(scans, (rows[fold, scan],)), at(batch, (fold, scan, x))
    if len(warp):
        warp_plane(target, source, shape, at(warp, (fold, scan)), x)
        source = target
    else:
        source = at(scans, (rows[fold, scan], x))
    voxels, brightness, factor = size_y * size_z, gain[fold, scan], scale[fold]
    middle = splat(centre[fold, 0, 0, 0])
    for i in range(0, voxels, WIDTH):
        if centre.size > len(centre):
            middle = load_first(stream(at(centre, (fold, x)) + i), voxels - i)
        store_first(
            stream(target + i),
            voxels - i,
            (load_first(stream(source + i), voxels - i) * brightness - middle) * factor,
        )
