"""Refusing a template or a mask that is really one subject's scan, since every exported model holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adtune.cohorts.identity.descriptors import DESCRIPTOR_SHAPE, MedianScan
from adtune.cohorts.identity.same_person import Gallery
from adtune.cohorts.identity.same_scan import matches, view
from adtune.cohorts.io.frames import Window
from adtune.cohorts.io.scans import RawScan, read_scan
from adtune.cohorts.parallel import try_each
from adtune.cohorts.preparation.planning import PreparationOptions
from adtune.cohorts.preparation.steps import BRAIN, CEREBELLUM, Preparation
from adtune.errors import InputError

_REMEDIES = {
    "--template": "Give a published template, or the mean of many scans.",
    "--reference": "Give a mask of the reference region.",
}
_SAMPLE = 16


@dataclass(frozen=True, eq=False)
class GivenImage:
    """Each check raises ``InputError`` if the image is one of the scans that ``sources`` name."""

    option: str
    path: Path
    scan: RawScan

    @property
    def is_binary(self) -> bool:
        """Such a mask is no scan, so nothing needs to be read to compare it."""
        volume = self.scan.volume
        return bool(((volume == volume.min()) | (volume == volume.max())).all())

    def check_views(self, views: np.ndarray, sources: Sequence[str]) -> None:
        """``views`` are (N, 1, samples), of the files as they were read."""
        self._refuse(matches(view(self.scan.volume)[None, None], views), sources)

    def check_people(self, gallery: Gallery, sources: Sequence[str]) -> None:
        self._refuse(
            gallery.matches(gallery.median.describe(self.scan.volume, self.scan.grid)[None]), sources
        )

    def _refuse(self, pairs: Sequence[tuple[int, int]], sources: Sequence[str]) -> None:
        if pairs:
            raise InputError(
                f"{self.option} {self.path} is one subject's scan, the same as {sources[pairs[0][1]]}. "
                f"Every exported model would hold it. {_REMEDIES[self.option]}"
            )


def read_given_images(options: PreparationOptions) -> list[GivenImage]:
    """Those that could be a scan."""
    mask = None if options.reference in (BRAIN, CEREBELLUM) else Path(options.reference)
    paths = {"--template": options.template, "--reference": mask}
    images = [GivenImage(option, path, read_scan(path)) for option, path in paths.items() if path]
    return [image for image in images if not image.is_binary]


def check_files(
    images: Sequence[GivenImage],
    files: Sequence[str],
    window: Window | None,
    known: Gallery,
    sources: Sequence[str],
) -> None:
    """Against the ``known`` scans, named by ``sources``, and ``files`` that are not prepared.

    The known scans were aligned to the template, so a file that it was copied from lies in line with them.
    """

    def describe(file: str) -> tuple[np.ndarray, np.ndarray]:
        scan = read_scan(Path(file), window)
        return view(scan.volume), known.median.describe(scan.volume, scan.grid)

    seen = dict(try_each(describe, files, "Comparing")[0])
    descriptors = np.reshape([descriptor for _, descriptor in seen.values()], (-1, *DESCRIPTOR_SHAPE))
    owners = np.concatenate([known.owners, known.owners.max(initial=-1) + 1 + np.arange(len(seen))])
    gallery = Gallery(known.median, np.concatenate([known.descriptors, descriptors]), owners)
    for image in images:
        image.check_views(np.array([[each] for each, _ in seen.values()]), list(seen))
        image.check_people(gallery, [*sources, *seen])


def check_unprepared(
    images: Sequence[GivenImage], members: Sequence[str], left_out: Sequence[str], preparation: Preparation
) -> None:
    """For a dry run, which prepares only enough of the ``members`` to have a median."""
    sample = [Path(file) for file in members[:: max(1, len(members) // _SAMPLE)][:_SAMPLE]]
    prepared, _ = try_each(preparation.prepare, sample, "Preparing")
    if volumes := [scan.volume for _, scan in prepared]:
        nobody = Gallery(
            MedianScan.of(volumes, preparation.grid), np.empty((0, *DESCRIPTOR_SHAPE)), np.arange(0)
        )
        check_files(images, [*members, *left_out], preparation.window, nobody, [])
