"""A synthetic FDG cohort whose best possible score is known.

Each subject has one hidden severity, drawn from a unit normal around their class's mean. It lowers uptake in
the planted regions, and nothing else about a subject depends on their class. No classifier can therefore
beat one that is told the severity.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from adtune.cohorts.spatial import anatomy
from adtune.cohorts.spatial.grids import (
    FWHM_PER_SIGMA,
    STANDARD_VOXEL_MM,
    Grid,
    blur,
    check_voxel_size,
    resample,
    standard_grid,
)
from adtune.errors import InputError
from adtune.tasks import DIAGNOSES

PAPERS_COUNTS = {"AD": 94, "MCI": 97, "NC": 102}
MAX_PER_CLASS = 10_000
MAX_EFFECT = 10.0

# These distances from NC give best possible accuracies of 0.90 and 0.70.
_MEAN_SEVERITY = {"AD": 2 * NormalDist().inv_cdf(0.9), "MCI": 2 * NormalDist().inv_cdf(0.7), "NC": 0.0}
# Uptake lost at the heart of a planted region for each unit of severity: about a fifth in a typical AD.
_LOSS_PER_SEVERITY = 0.09
_SITE_FWHM_MM = {"A": 6.0, "B": 7.0, "C": 8.0}
_ALZHEIMER_REGIONS = [
    ((0.0, -54.0, 32.0), 14.0, 1.0),  # posterior cingulate and precuneus
    ((46.0, -60.0, 36.0), 15.0, 1.0),  # angular gyrus
    ((58.0, -42.0, -10.0), 14.0, 0.8),  # middle and inferior temporal gyri
]


@dataclass(frozen=True)
class PhantomSubject:
    """``severity`` is the ideal observer's score: higher is more like AD."""

    subject: str
    number: int
    diagnosis: str
    age: float
    sex: str
    site: str
    severity: float


@dataclass(frozen=True)
class Phantom:
    """``seed`` draws the people. ``pattern`` 0 plants Alzheimer's regions, and any other draws its own."""

    effect: float = 1.0
    seed: int = 0
    voxel_size: float = STANDARD_VOXEL_MM
    pattern: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.effect <= MAX_EFFECT:
            raise InputError(f"--effect must be from 0 to {MAX_EFFECT:g}, not {self.effect}.")
        if self.seed < 0 or self.pattern < 0:
            raise InputError("--seed and --pattern must not be negative.")
        check_voxel_size(self.voxel_size)

    @cached_property
    def grid(self) -> Grid:
        return standard_grid(self.voxel_size)

    @cached_property
    def regions(self) -> np.ndarray:
        """How strongly each voxel is affected, from 0 to 1, on ``grid``."""
        centres = _ALZHEIMER_REGIONS if self.pattern == 0 else _random_regions(self.pattern)
        return np.minimum(anatomy.blobs(self.grid, centres), 1) * anatomy.brain_mask(self.grid)

    def subjects(self, per_class: int | Mapping[str, int]) -> list[PhantomSubject]:
        """The people, in a shuffled order so that an id says nothing about a diagnosis."""
        counts = dict.fromkeys(DIAGNOSES, per_class) if isinstance(per_class, int) else per_class
        if not set(counts) <= set(DIAGNOSES):
            raise InputError(f"The classes are {', '.join(DIAGNOSES)}, not {', '.join(counts)}.")
        if not any(counts.values()) or not all(0 <= count <= MAX_PER_CLASS for count in counts.values()):
            raise InputError(f"--per-class must be from 1 to {MAX_PER_CLASS}, not {per_class}.")
        random = np.random.default_rng(self.seed)
        diagnoses = random.permutation([name for name in DIAGNOSES for _ in range(counts.get(name, 0))])
        return [
            PhantomSubject(
                subject=f"SYN{self.seed}N{number:05d}",
                number=number,
                diagnosis=str(diagnosis),
                age=round(float(np.clip(random.normal(75, 7), 55, 92)), 1),
                sex=str(random.choice(["F", "M"])),
                site=str(random.choice(list(_SITE_FWHM_MM))),
                severity=float(random.normal(self.mean_severity(diagnosis))),
            )
            for number, diagnosis in enumerate(diagnoses, start=1)
        ]

    def scan(self, subject: PhantomSubject) -> np.ndarray:
        """The subject's scan on ``grid``, (X, Y, Z) float32, in arbitrary units as from a scanner."""
        random = np.random.default_rng([self.seed, subject.number])
        volume, *gradients = self._healthy[subject.site]
        # What spatial normalisation leaves of a person's own shape: small enough for a first-order warp.
        for gradient in gradients:
            volume = volume + gradient * 1.1 * self._field(random, 24)
        variation = 0.035 * self._field(random, 12) + 0.025 * self._field(random, 36)
        # Chance variation is kept out of the planted pattern, so that the scan gives the severity away.
        variation -= self.regions * (np.vdot(variation, self.regions) / np.vdot(self.regions, self.regions))
        volume = np.maximum(volume, 0) * np.exp(
            variation - _LOSS_PER_SEVERITY * subject.severity * self.regions
        )
        counting_noise = 0.025 * np.sqrt(volume) * self._field(random, 5)
        gain = 10_000 * random.lognormal(sigma=0.3)
        return (gain * np.maximum(volume + counting_noise, 0)).astype(np.float32)

    def mean_severity(self, diagnosis: str) -> float:
        return self.effect * _MEAN_SEVERITY[diagnosis]

    def best_accuracy(self, first: str, second: str) -> float:
        """The balanced accuracy of the ideal observer between two classes, in an endless cohort."""
        return NormalDist().cdf(abs(self.mean_severity(first) - self.mean_severity(second)) / 2)

    @cached_property
    def _healthy(self) -> dict[str, list[np.ndarray]]:
        """For each site, the average brain as its scanner sees it, and that image's gradients per mm."""
        seen = {}
        for site, fwhm in _SITE_FWHM_MM.items():
            volume = resample(blur(anatomy.uptake(), anatomy.HEAD, fwhm), anatomy.HEAD, self.grid)
            seen[site] = [volume, *np.gradient(volume, self.voxel_size)]
        return seen

    def _field(self, random: np.random.Generator, fwhm_mm: float) -> np.ndarray:
        """Smooth noise of unit variance on ``grid``: Gaussians of random height on a coarser lattice."""
        fwhm_mm = max(fwhm_mm, self.voxel_size)
        bases = []
        for axis in self.grid.axes_mm():
            knots = np.arange(axis[0] - fwhm_mm, axis[-1] + fwhm_mm, 0.7 * fwhm_mm)
            basis = np.exp(-0.5 * ((axis - knots[:, None]) * FWHM_PER_SIGMA / fwhm_mm) ** 2)
            # Far tails would be denormal in float32, which is many times slower to multiply.
            basis[basis < 1e-6] = 0
            bases.append((basis / np.linalg.norm(basis, axis=0)).astype(np.float32))
        field = random.standard_normal([len(basis) for basis in bases], dtype=np.float32)
        for basis in bases:
            field = np.tensordot(field, basis, axes=(0, 0))
        return field


def _random_regions(pattern: int) -> list[tuple[anatomy.Point, float, float]]:
    """Regions of the usual sizes, centred on grey matter above the cerebellum."""
    candidates = (
        np.argwhere(anatomy.tissues().grey > 0.8) * anatomy.HEAD.voxel_mm + anatomy.HEAD.affine[:3, 3]
    )
    candidates = candidates[(candidates[:, 0] >= 0) & (candidates[:, 2] > -15)]
    centres = np.random.default_rng(pattern).choice(candidates, len(_ALZHEIMER_REGIONS))
    return [
        (tuple(centre), sigma, height)
        for centre, (_, sigma, height) in zip(centres, _ALZHEIMER_REGIONS, strict=True)
    ]
