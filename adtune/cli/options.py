"""The options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        "--workspace",
        metavar="DIR",
        help="Where the cohort and searches are kept. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
SearchArgument = Annotated[
    str | None, typer.Argument(metavar="[NAME]", help="The search. Default: the latest one.")
]
