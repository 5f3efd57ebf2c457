"""The weights' gradient for an input of one channel that needs no gradient itself: the scans.

The convolution's output is then too large to keep, and is not needed. Each output is ``weight . patch``,
so the dense part of the gradient follows from the moments of the patches. What is left is sparse:
each maximum adds its gradient times the one patch that gave it.
"""

from math import ceil

import numpy as np

from adtune.kernels.cpu.backward import Upstream
from adtune.kernels.cpu.bands import Layout, band_at, layout_of
from adtune.kernels.cpu.compiling import kernel, routine
from adtune.kernels.cpu.host import WIDTH
from adtune.kernels.cpu.memory import LINE, empty
from adtune.kernels.cpu.patches import patch_moments
from adtune.kernels.cpu.pointers import Pointer, at, clear, load, on_stack, store
from adtune.kernels.cpu.threads import Team, current_team, for_each
from adtune.kernels.cpu.vector import fma, registers, splat, zip_lower, zip_upper
from adtune.kernels.cpu.views import View, read, view_of, visit

# The four planes around a plane of windows are interleaved in scratch. The nine taps of a patch that
# share a Y then lie within 11 floats, at 4 z + x, and a few whole vectors cover them.
_DEPTH = 4
_COVER = ceil(11 / WIDTH)
_VECTORS = 3 * _COVER


def weight_gradient(x: np.ndarray, weight: np.ndarray, upstream: Upstream) -> np.ndarray:
    folds, channels = weight.shape[:2]
    sums, products = patch_moments(x.squeeze(2))
    # y . patch, summed over the volume. einsum, unlike BLAS, adds in the same order for any count of folds.
    with_outputs = np.einsum("fbij,fcj->fbci", products, weight.reshape(folds, channels, 27).astype(float))
    dense = upstream.d_sums[..., None] * sums[:, :, None] + 2 * upstream.d_squares[..., None] * with_outputs
    gradient = dense + _sparse_gradient(x, upstream)
    return gradient.sum(axis=1).astype(np.float32).reshape(weight.shape)


def _sparse_gradient(x: np.ndarray, upstream: Upstream) -> np.ndarray:
    """(F, B, C, 27)."""
    folds, batch, channels = upstream.positions.shape[:3]
    layout, team = layout_of(x.shape), current_team()
    scratch = empty(team.size, _DEPTH * layout.stride)
    by_band = empty(folds, batch, layout.bands, channels, 3, _COVER * WIDTH)
    _add_winners(team, x, upstream, layout, scratch, by_band)
    by_tap = by_band.sum(axis=2)[..., : 3 * _DEPTH].reshape(folds, batch, channels, 3, 3, _DEPTH)[..., :3]
    return np.moveaxis(by_tap, -1, 3).reshape(folds, batch, channels, 27)


@kernel
def _add_winners(
    team: Team, x: np.ndarray, upstream: Upstream, layout: Layout, scratch: np.ndarray, by_band: np.ndarray
) -> None:
    for_each(team, x.shape[0] * x.shape[1] * layout.bands, _add_band, (x, upstream, layout, scratch, by_band))


@routine
def _add_band(
    task: int,
    thread: int,
    x: np.ndarray,
    upstream: Upstream,
    layout: Layout,
    scratch: np.ndarray,
    by_band: np.ndarray,
) -> None:
    scan, number = divmod(task, layout.bands)
    band = band_at(layout, scan // x.shape[1], scan % x.shape[1], number)
    interleaved, pitch = at(scratch, (thread,)), _DEPTH * layout.pitch
    offsets = on_stack(np.int64, 8)  # From a window's first patch to the one at each position.
    for position in range(8):
        offsets[position] = position // 4 + position // 2 % 2 * pitch + position % 2 * _DEPTH
    clear(at(by_band, (band.fold, band.scan, number)), by_band.shape[3] * _VECTORS * WIDTH)
    for plane in range(band.planes // 2):
        _interleave(interleaved, view_of(x, band, 0), 2 * plane - 1, band.rows, layout)
        for c in range(by_band.shape[3]):
            sums = at(by_band, (band.fold, band.scan, number, c))
            winners = view_of(upstream.positions, band, c, shrink=2)
            gradients = view_of(upstream.d_maxima, band, c, shrink=2)
            _add_plane(sums, interleaved, pitch, offsets, winners, gradients, plane, band.rows // 2)


@routine
def _interleave(target: Pointer, x: View, plane: int, rows: int, layout: Layout) -> None:
    """A band's padded rows of four planes from ``plane`` on, with X as the last axis."""
    store(target, splat(0))
    for row in range(-1, rows + 1):
        for z in range(0, layout.pitch, WIDTH):
            a, b = read(x, plane, row, z), read(x, plane + 1, row, z)
            c, d = read(x, plane + 2, row, z), read(x, plane + 3, row, z)
            place = target + _DEPTH * (1 + (row + 1) * layout.pitch + z)
            store(place, zip_lower(zip_lower(a, c), zip_lower(b, d)))
            store(place + WIDTH, zip_upper(zip_lower(a, c), zip_lower(b, d)))
            store(place + 2 * WIDTH, zip_lower(zip_upper(a, c), zip_upper(b, d)))
            store(place + 3 * WIDTH, zip_upper(zip_upper(a, c), zip_upper(b, d)))


@routine
def _add_plane(
    sums: Pointer,
    patches: Pointer,
    pitch: int,
    offsets: Pointer,
    positions: View,
    d_maxima: View,
    plane: int,
    rows: int,
) -> None:
    """Add the winning patches of a band's plane of windows. Two sets of sums take turns, to hide latency."""
    even, odd = registers(_VECTORS), registers(_VECTORS)
    for n in range(_VECTORS):
        even[n], odd[n] = load(sums + n * WIDTH), splat(0)
    for row in range(rows):
        winners, gradients = visit(positions, plane, row, 0), visit(d_maxima, plane, row, 0)
        for z in range(LINE, positions.shape[2], LINE):
            visit(d_maxima, plane, row, z)  # For its prefetch.
        for z in range(positions.shape[2]):
            patch = patches + (2 * row * pitch + 2 * _DEPTH * z + offsets[winners[z]])
            for n in range(_VECTORS):
                taps = load(patch + (n // _COVER * pitch + n % _COVER * WIDTH))
                even[n], odd[n] = odd[n], fma(gradients[z], taps, even[n])
    for n in range(_VECTORS):
        store(sums + n * WIDTH, even[n] + odd[n])
