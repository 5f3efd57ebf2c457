"""Preparing a new scan exactly as a cohort's scans were, and refusing one that is unlike them."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from adtune.cohorts.io.scans import read_scan
from adtune.cohorts.preparation.planning import MASK, built_in_template
from adtune.cohorts.preparation.steps import PreparedScan, Recipe, Template, UnusableScan
from adtune.cohorts.quality.checks import QualityReference
from adtune.cohorts.spatial.grids import Grid


@dataclass(frozen=True, eq=False)
class Preparation:
    recipe: Recipe
    typical: QualityReference

    @property
    def grid(self) -> Grid:
        return self.recipe.grid

    @property
    def user_files(self) -> tuple[str, ...]:
        """Which of the user's own images it holds: "template", "mask", both or neither."""
        template = self.recipe.template
        held = {
            "template": template is not None and not _is_built_in(template),
            "mask": self.recipe.scaling == MASK,
        }
        return tuple(name for name in held if held[name])

    def save(self, folder: Path) -> None:
        """Write ``preparation.json`` and ``preparation.npz``. They hold no subject's scan or id."""
        recipe = self.recipe
        description = {
            "shape": recipe.grid.shape,
            "affine": recipe.grid.affine.tolist(),
            "alignment": recipe.alignment,
            "scaling": recipe.scaling,
            "window": recipe.window,
            "assume_orientation": recipe.assume_orientation,
            "usual_correlation": self.typical.correlation,
            "usual_spread": self.typical.spread,
        }
        arrays = {"typical": self.typical.picture}
        if recipe.region is not None:
            arrays["region"] = recipe.region
        if recipe.template:
            arrays |= {"template": recipe.template.volume, "template_affine": recipe.template.grid.affine}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "preparation.json").write_text(json.dumps(description, indent=1), encoding="utf-8")
        np.savez(folder / "preparation.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "Preparation":
        description = json.loads((folder / "preparation.json").read_bytes())
        with np.load(folder / "preparation.npz") as stored:
            arrays = dict(stored)
        grid = Grid(tuple(description["shape"]), np.array(description["affine"]))
        template = None
        if "template" in arrays:
            template = Template(arrays["template"], Grid(arrays["template"].shape, arrays["template_affine"]))
        recipe = Recipe(
            grid=grid,
            alignment=description["alignment"],
            template=template,
            scaling=description["scaling"],
            region=arrays.get("region"),
            window=tuple(description["window"]) if description["window"] else None,
            assume_orientation=description["assume_orientation"],
        )
        usual, spread = description["usual_correlation"], description["usual_spread"]
        return cls(recipe, QualityReference(arrays["typical"], grid, usual, spread))


def _is_built_in(template: Template) -> bool:
    built_in = built_in_template()
    return template.grid.same_as(built_in.grid) and np.allclose(template.volume, built_in.volume, atol=1e-4)


def prepare_scan(path: str | PathLike[str], preparation: Preparation) -> PreparedScan:
    """Raises ``InputError``, naming the file, for a scan that cannot be read or is unlike the cohort."""
    path = Path(path)
    prepared = preparation.recipe.apply(path, read_scan(path, preparation.recipe.window))
    quality = preparation.typical.check(prepared.thumbnail)
    if quality.failed:
        raise UnusableScan(path, quality.reason)
    return prepared
