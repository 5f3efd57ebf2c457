"""``adtune reproduce``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import adtune
from adtune.cli.options import (
    AddressOption,
    CpusOption,
    ForceOption,
    GpusOption,
    JsonOption,
    TrackingOption,
    WorkspaceOption,
)
from adtune.cli.output import call, results
from adtune.cli.pairs import parse_overrides
from adtune.tasks import TASKS

if TYPE_CHECKING:
    from adtune.papers.reproduction import Reproduction


def reproduce(
    paper: Annotated[str | None, Argument(metavar="filters|2d-3d", help="The paper. Default: both.")] = None,
    task: Annotated[str | None, Option(metavar="|".join(TASKS), help="Default: all four.")] = None,
    set: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting in every row.")
    ] = None,
    seed: Annotated[int, Option(metavar="S", help="Decides the folds and training.")] = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="For the tables. Default: the workspace.")] = None,
    force: ForceOption = False,
    cpus: CpusOption = None,
    gpus: GpusOption = None,
    address: AddressOption = None,
    tracking_uri: TrackingOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rerun the papers' tables on your cohort. The same command continues an interrupted run."""
    given = locals() | {"set": parse_overrides(set)}
    from adtune.cli.live import LiveTable

    call(adtune.reproduce, _show, given | {"listeners": [LiveTable()]})


def _show(reproduction: "Reproduction") -> None:
    for table in reproduction.tables:
        results.print(table.title, table.text(), *table.notes, "", sep="\n")
    results.print(f"Saved as CSV, Markdown and LaTeX in {reproduction.files[0].parent}")
