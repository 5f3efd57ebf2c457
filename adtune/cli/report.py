"""``adtune report``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import adtune
from adtune.cli.options import ForceOption, JsonOption, SearchArgument, WorkspaceOption
from adtune.cli.output import call, results, synthetic_note

if TYPE_CHECKING:
    from adtune.api.report import Report


def report(
    name: SearchArgument = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report here.")] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each figure here as SVG.")
    ] = None,
    force: ForceOption = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a search's results as one HTML file that works offline."""
    call(adtune.report, _show, locals())


def _show(written: "Report") -> None:
    results.print(f"Report{synthetic_note(written.synthetic)}: {written.path}")
    if written.figures:
        results.print(f"{len(written.figures)} figures: {written.figures[0].parent}")
