"""Relevance maps, as NIfTI files and as pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import nibabel

from adtune.cohorts.discovery import stem
from adtune.cohorts.preparation import prepare_scan
from adtune.errors import InputError
from adtune.evaluation.model import Prediction
from adtune.evaluation.prediction import Predictor, list_scans, open_predictor
from adtune.evaluation.relevance import RelevanceMaps, mean_relevance, relevance
from adtune.reporting.destinations import check_folder
from adtune.reporting.relevance_picture import relevance_figure
from adtune.workspace.root import PathLike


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
    synthetic: bool
    scans: tuple[ScanExplanation, ...]
    mean: MeanExplanation | None  # None for an exported model, which comes without its cohort


def explain(
    scans: PathLike | Iterable[PathLike] = (),
    *,
    search: str | None = None,
    model: PathLike | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Explanations:
    """Write a map for each scan, and the mean map of each class, to ``out`` (default: relevance-SEARCH).

    A sealed scan counts as an opening of the test set.
    """
    paths = list_scans(scans)
    predictor = open_predictor("explain", search=search, folder=model, workspace=workspace)
    if not paths and predictor.ledger is None:
        raise InputError("Give a scan to explain. The mean maps need the search's workspace, not --model.")
    card = predictor.model.card
    folder = Path(out or f"relevance-{Path(card.search).name}").expanduser()
    check_folder(folder, "--out")
    explained = tuple(
        _explain_scan(predictor, path, folder, name) for path, name in zip(paths, _names(paths), strict=True)
    )
    mean = None
    if predictor.ledger is not None:
        mean = _write_mean(mean_relevance(predictor.workspace, predictor.ledger), folder)
    return Explanations(card.search, card.task, card.synthetic, explained, mean)


def _names(paths: Sequence[Path]) -> list[str]:
    """Files in different folders may share a name. Then all are numbered."""
    stems = [stem(path.absolute()) for path in paths]
    if len({name.casefold() for name in stems}) == len(stems):
        return stems
    return [f"{number}_{name}" for number, name in enumerate(stems, start=1)]


def _explain_scan(predictor: Predictor, path: Path, folder: Path, name: str) -> ScanExplanation:
    model = predictor.model
    scan = prepare_scan(path, model.preparation)
    [prediction] = predictor.marked([model.prediction(path, scan.volume)], scan.signature[None])
    values = relevance(model, scan.volume, model.classes.index(prediction.label))
    synthetic = model.card.synthetic or scan.synthetic
    drawn = RelevanceMaps((prediction.label,), values[None], scan.volume, 1, scan.grid, synthetic)
    return ScanExplanation(
        **asdict(prediction),
        map=_write_map(
            scan.to_source(values), folder / f"{name}_relevance.nii.gz", prediction.label, synthetic
        ),
        picture=_write_picture(drawn, folder / f"{name}_relevance.png"),
    )


def _write_mean(mean: RelevanceMaps, folder: Path) -> MeanExplanation:
    maps = {}
    for name, values in zip(mean.classes, mean.maps, strict=True):
        image = nibabel.Nifti1Image(values, mean.grid.affine)
        maps[name] = _write_map(image, folder / f"mean_{name}.nii.gz", name, mean.synthetic)
    return MeanExplanation(maps, _write_picture(mean, folder / "mean.png"), mean.subjects)


def _write_map(image: nibabel.Nifti1Image, path: Path, label: str, synthetic: bool) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.header["descrip"] = f"adtune relevance for {label}{' (synthetic)' if synthetic else ''}"
    image.header.set_xyzt_units("mm")
    image.to_filename(path)
    return path


def _write_picture(maps: RelevanceMaps, path: Path) -> Path:
    relevance_figure(maps).savefig(path, dpi=130)
    return path
