"""``adtune phantom``."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import adtune
from adtune.cli.options import ForceOption, JsonOption
from adtune.cli.output import call, results
from adtune.errors import InputError
from adtune.tasks import DIAGNOSES

if TYPE_CHECKING:
    from adtune.api.phantom import PhantomResult


def phantom(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    per_class: Annotated[
        str | None,
        typer.Option(metavar="N", help="Subjects in each class, or AD,MCI,NC counts. Default: 94,97,102."),
    ] = None,
    effect: Annotated[
        float, typer.Option(help="How far apart the classes are: 1 as in life, 0 not at all.")
    ] = 1.0,
    seed: Annotated[int, typer.Option(help="Another seed gives other people.")] = 0,
    voxel_size: Annotated[float, typer.Option(metavar="MM", help="2 gives the papers' 79x95x69.")] = 2.0,
    pattern: Annotated[int, typer.Option(help="0 plants Alzheimer's regions; any other, random ones.")] = 0,
    force: ForceOption = False,
    workspace: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Not used: a phantom is written to OUT.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a synthetic FDG-PET cohort: NIfTI files and a table."""
    call(adtune.phantom, _show, locals() | {"per_class": _counts(per_class), "workspace": None})


def _counts(text: str | None) -> int | dict[str, int] | None:
    if text is None:
        return None
    try:
        counts = [int(count) for count in text.replace("/", ",").split(",")]
        return counts[0] if len(counts) == 1 else dict(zip(DIAGNOSES, counts, strict=True))
    except ValueError:
        raise InputError(f"--per-class takes a number, or three for AD, MCI and NC, not '{text}'.") from None


def _show(result: "PhantomResult") -> None:
    classes = ", ".join(f"{count} {name}" for name, count in result.classes.items())
    best = ", ".join(f"{task} {accuracy:.2f}" for task, accuracy in result.best_accuracy.items())
    results.print(
        f"Wrote {result.subjects} synthetic scans of {'x'.join(map(str, result.shape))}: {classes}."
    )
    results.print(f"Best possible accuracy: {best}.")
    results.print(f"Next: adtune import {shlex.quote(str(result.table))}")
