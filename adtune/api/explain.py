"""Relevance maps, as NIfTI files and as pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import nibabel

from adtune.cohorts.io.discovery import stem
from adtune.errors import InputError
from adtune.inference.model import Prediction
from adtune.inference.model_name import ModelName
from adtune.inference.prediction import Predictor, list_scans, open_predictor
from adtune.inference.relevance import RelevanceMaps, mean_relevance, relevance
from adtune.outputs import Outputs, check_folder, writing
from adtune.reporting.relevance_picture import relevance_figure
from adtune.workspace.root import PathLike

_DPI = 130


@dataclass(frozen=True, kw_only=True)
class ScanExplanation(Prediction):
    """``map`` is for the predicted class, and lies in the space of the scan's own file."""

    map: Path
    picture: Path


@dataclass(frozen=True)
class MeanExplanation:
    """A map for each class, on the cohort's grid, from so many cross-validation subjects in all."""

    maps: dict[str, Path]
    picture: Path
    subjects: int


@dataclass(frozen=True)
class Explanations:
    search: str
    task: str
    model: ModelName
    synthetic: bool
    scans: tuple[ScanExplanation, ...]
    mean: MeanExplanation | None  # None for an exported model, which comes without its cohort


def explain(
    scans: PathLike | Iterable[PathLike] = (),
    *,
    search: str | None = None,
    trial: int | None = None,
    model: PathLike | None = None,
    out: PathLike | None = None,
    force: bool = False,
    workspace: PathLike | None = None,
) -> Explanations:
    """Write maps of what a model is sensitive to, as NIfTI and PNG: one a scan, and each class's mean.

    Args:
        scans: Scan files, or folders of them. One of the sealed test set counts as an opening of it.
        search: The search's name. Default: the latest search.
        trial: The winner or a tested trial, by number. Default: the one tested last, else the winner.
        model: A folder that ``export`` wrote, in place of a search. It gives no mean maps.
        out: The folder for the maps. Default: ./relevance-SEARCH.
        force: Replace files that exist with other content.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        ``scans``, each with its prediction and the paths of its ``map`` and ``picture``, and the ``mean``.

    Example:
        >>> adtune.explain("scan.nii.gz", out="maps", workspace="study").scans[0].picture
    """
    paths = list_scans(scans)
    predictor = open_predictor("explain", search=search, trial=trial, folder=model, workspace=workspace)
    if not paths and predictor.ledger is None:
        raise InputError("Give a scan to explain. The mean maps need the search's workspace, not --model.")
    card = predictor.model.card
    folder = Path(out or f"relevance-{Path(card.search).name}").expanduser()
    check_folder(folder, "--out")
    mean = None
    with predictor.opening.rollback_on_error(), writing(force=force) as outputs:
        if predictor.ledger is not None:
            maps = mean_relevance(predictor.workspace, predictor.ledger, predictor.model)
            mean = _write_mean(outputs, maps, folder)
        named = zip(paths, _names(paths), strict=True)
        explained = tuple(_explain_scan(predictor, outputs, path, folder, name) for path, name in named)
    return Explanations(card.search, card.task, predictor.model.name, card.synthetic, explained, mean)


def _names(paths: Sequence[Path]) -> list[str]:
    """Files in different folders may share a name. Then all are numbered."""
    stems = [stem(path.absolute()) for path in paths]
    if len({name.casefold() for name in stems}) == len(stems):
        return stems
    return [f"{number}_{name}" for number, name in enumerate(stems, start=1)]


def _explain_scan(
    predictor: Predictor, outputs: Outputs, path: Path, folder: Path, name: str
) -> ScanExplanation:
    model = predictor.model
    scan = model.preparation.prepare(path)
    [prediction] = predictor.marked([model.prediction(path, scan.volume)], [predictor.query(scan)])
    values = relevance(model, scan.volume, model.classes.index(prediction.label))
    synthetic = model.card.synthetic or scan.synthetic
    drawn = RelevanceMaps((prediction.label,), values[None], scan.volume, 1, scan.grid, synthetic)
    image, picture = folder / f"{name}_relevance.nii.gz", folder / f"{name}_relevance.png"
    _write_map(scan.to_source(values), outputs.draft(image), prediction.label, synthetic)
    relevance_figure(drawn).savefig(outputs.draft(picture), dpi=_DPI)
    return ScanExplanation(**asdict(prediction), map=image, picture=picture)


def _write_mean(outputs: Outputs, mean: RelevanceMaps, folder: Path) -> MeanExplanation:
    paths, picture = {name: folder / f"mean_{name}.nii.gz" for name in mean.classes}, folder / "mean.png"
    for (name, path), values in zip(paths.items(), mean.maps, strict=True):
        _write_map(nibabel.Nifti1Image(values, mean.grid.affine), outputs.draft(path), name, mean.synthetic)
    relevance_figure(mean).savefig(outputs.draft(picture), dpi=_DPI)
    return MeanExplanation(paths, picture, mean.subjects)


def _write_map(image: nibabel.Nifti1Image, path: Path, label: str, synthetic: bool) -> None:
    image.header["descrip"] = f"adtune relevance for {label}{' (synthetic)' if synthetic else ''}"
    image.header.set_xyzt_units("mm")
    image.to_filename(path)
