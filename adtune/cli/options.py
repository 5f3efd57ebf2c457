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
ForceOption = Annotated[bool, typer.Option("--force", help="Replace files that exist with other content.")]
SearchArgument = Annotated[
    str | None, typer.Argument(metavar="NAME", help="The search. Default: the latest one.")
]
CpusOption = Annotated[int | None, typer.Option(metavar="N", help="Use at most this many cores.")]
GpusOption = Annotated[int | None, typer.Option(metavar="N", help="Use at most this many GPUs.")]
AddressOption = Annotated[str | None, typer.Option(metavar="HOST:PORT|auto", help="Join this Ray cluster.")]
TrackingOption = Annotated[
    str | None,
    typer.Option(metavar="URI", help="An MLflow server, or 'none'. Default: the workspace's store."),
]
