"""A preparation as ``preparation.json`` and ``preparation.npz``. They hold no subject's scan or id."""

import json
from pathlib import Path

import numpy as np

from adtune.cohorts.preparation.steps import Preparation, Template
from adtune.cohorts.quality.checks import QualityReference
from adtune.cohorts.spatial.grids import Grid

_AS_THEY_ARE = ("alignment", "scaling", "window", "assume_orientation")


def save_preparation(preparation: Preparation, folder: Path) -> None:
    quality, template = preparation.quality, preparation.template
    assert quality is not None
    description = {
        "shape": preparation.grid.shape,
        "affine": preparation.grid.affine.tolist(),
        **{name: getattr(preparation, name) for name in _AS_THEY_ARE},
        "usual_correlation": quality.correlation,
        "usual_spread": quality.spread,
    }
    arrays = {"typical": quality.picture}
    if preparation.region is not None:
        arrays["region"] = preparation.region
    if template:
        arrays |= {"template": template.volume, "template_affine": template.grid.affine}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "preparation.json").write_text(json.dumps(description, indent=1), encoding="utf-8")
    np.savez(folder / "preparation.npz", allow_pickle=False, **arrays)


def load_preparation(folder: Path) -> Preparation:
    """Raises ``ValueError``, ``LookupError`` or ``TypeError`` for damaged content."""
    description = json.loads((folder / "preparation.json").read_bytes())
    with np.load(folder / "preparation.npz") as stored:
        arrays = dict(stored)
    grid = Grid(tuple(description["shape"]), np.array(description["affine"]))
    template = None
    if "template" in arrays:
        template = Template(arrays["template"], Grid(arrays["template"].shape, arrays["template_affine"]))
    usual = description["usual_correlation"], description["usual_spread"]
    description["window"] = tuple(description["window"]) if description["window"] else None
    return Preparation(
        grid=grid,
        template=template,
        region=arrays.get("region"),
        quality=QualityReference(arrays["typical"], grid, *usual),
        **{name: description[name] for name in _AS_THEY_ARE},
    )
