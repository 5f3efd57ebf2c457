"""Voxel grids in world space, and moving volumes between them."""

from dataclasses import dataclass

import numpy as np

from adtune.errors import InputError

STANDARD_VOXEL_MM = 2.0
VOXEL_RANGE_MM = (1.0, 12.0)
FWHM_PER_SIGMA = 2.3548

# The first and last voxel centres of SPM's bounding box in MNI space: 79x95x69 voxels of 2 mm.
_BOX_MM = np.array([[-78.0, -112.0, -50.0], [78.0, 76.0, 86.0]])
_SAME_VOXEL = 1e-3


@dataclass(frozen=True, eq=False)
class Grid:
    """``affine`` takes a voxel index to millimetres towards the right, the front and the top."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def voxel_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def extent_mm(self) -> np.ndarray:
        return self.voxel_mm * self.shape

    def axes_mm(self) -> list[np.ndarray]:
        """The voxel centres along each axis of an upright grid."""
        return [self.affine[a, 3] + self.affine[a, a] * np.arange(self.shape[a]) for a in range(3)]

    def scaled(self, factor: float) -> "Grid":
        """The same voxels, measured in a unit that is ``factor`` times smaller."""
        return Grid(self.shape, np.diag([factor, factor, factor, 1]) @ self.affine)

    def same_as(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=0.01)

    def __str__(self) -> str:
        sizes = dict.fromkeys(f"{size:.3g}" for size in self.voxel_mm)
        return f"{'x'.join(map(str, self.shape))} voxels of {'x'.join(sizes)} mm"


def upright_grid(box_mm: np.ndarray, voxel_mm: float) -> Grid:
    """Cubic voxels along the world's axes, centred in a box (2, 3) of lowest and highest coordinates."""
    steps = np.floor((box_mm[1] - box_mm[0]) / voxel_mm + _SAME_VOXEL)
    affine = np.diag([voxel_mm, voxel_mm, voxel_mm, 1.0])
    affine[:3, 3] = box_mm.mean(axis=0) - steps * voxel_mm / 2
    return Grid(tuple(int(step) + 1 for step in steps), affine)


def check_voxel_size(voxel_size: float) -> None:
    low, high = VOXEL_RANGE_MM
    if not low <= voxel_size <= high:
        raise InputError(f"--voxel-size must be from {low:g} to {high:g} mm, not {voxel_size}.")


def standard_grid(voxel_mm: float = STANDARD_VOXEL_MM) -> Grid:
    """The papers' box in MNI space."""
    return upright_grid(_BOX_MM, voxel_mm)


def blur(volume: np.ndarray, grid: Grid, fwhm_mm: float) -> np.ndarray:
    from scipy import ndimage

    return ndimage.gaussian_filter(volume, fwhm_mm / FWHM_PER_SIGMA / grid.voxel_mm, mode="nearest")


def resample(
    volume: np.ndarray, source: Grid, target: Grid, transform: np.ndarray | None = None
) -> np.ndarray:
    """``volume`` on ``target``, with zeros where it has no data.

    ``transform`` (4, 4) takes the target's millimetres to the source's. Where the grids nest, voxels are
    copied and not interpolated.
    """
    to_world = target.affine if transform is None else transform @ target.affine
    to_source = np.linalg.solve(source.affine, to_world)
    # PET is smooth enough to drop every other voxel, but a longer stride would alias.
    if target.voxel_mm.min() > 2.1 * source.voxel_mm.max():
        volume = blur(volume, source, target.voxel_mm.min())
    if _nests(to_source):
        return _copy_voxels(volume, np.round(to_source).astype(int), target.shape)

    from scipy import ndimage

    return ndimage.affine_transform(
        volume, to_source, output_shape=target.shape, output=np.float32, order=1, mode="grid-constant"
    )


def _nests(to_source: np.ndarray) -> bool:
    whole = np.round(to_source)
    upright = np.array_equal(whole[:3, :3], np.diag(np.diag(whole)[:3]))
    drift = np.abs(to_source - whole)
    return upright and drift[:3, :3].max() < _SAME_VOXEL / 100 and drift[:3, 3].max() < _SAME_VOXEL


def _copy_voxels(volume: np.ndarray, to_source: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    for axis, size in enumerate(shape):
        wanted = to_source[axis, 3] + to_source[axis, axis] * np.arange(size)
        if np.array_equal(wanted, np.arange(volume.shape[axis])):
            continue
        outside = (wanted < 0) | (wanted >= volume.shape[axis])
        volume = volume.take(wanted, axis=axis, mode="clip")
        np.moveaxis(volume, axis, 0)[outside] = 0
    return np.ascontiguousarray(volume, dtype=np.float32)
