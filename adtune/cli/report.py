"""``adtune report``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adtune.cli.options import ForceOption, JsonOption, SearchArgument, WorkspaceOption
from adtune.cli.output import emit, results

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
    from adtune.api.report import report as write

    emit(write(name, out=out, figures=figures, force=force, workspace=workspace), _show, as_json=as_json)


def _show(written: "Report") -> None:
    results.print(f"Report{' (synthetic)' if written.synthetic else ''}: {written.path}")
    if written.figures:
        results.print(f"{len(written.figures)} figures: {written.figures[0].parent}")
