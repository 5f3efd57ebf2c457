"""``adtune search``."""

from typing import Annotated

from typer import Option

import adtune
from adtune.cli.options import (
    AddressOption,
    CpusOption,
    GpusOption,
    JsonOption,
    TrackingOption,
    WorkspaceOption,
)
from adtune.cli.output import call
from adtune.cli.pairs import parse_overrides
from adtune.cli.status import show_status
from adtune.tasks import TASKS


def search(
    task: Annotated[str, Option(metavar="|".join(TASKS), help="The diagnoses to tell apart.")],
    space: Annotated[
        str, Option(metavar="NAME|FILE", help="A shipped space, such as quick or slices, or a YAML file.")
    ] = "default",
    set: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a key of the space, as in epochs=4. Repeatable."),
    ] = None,
    trials: Annotated[
        int | None, Option(metavar="N", help="Trials in all. Default: the space's own.")
    ] = None,
    time: Annotated[str | None, Option(metavar="90m", help="Stop after this long.")] = None,
    metric: Annotated[str, Option(metavar="M", help="Rank by auc, balanced_accuracy or accuracy.")] = "auc",
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The search's name. Default: the task.")
    ] = None,
    seed: Annotated[int, Option(metavar="S", help="Decides the folds, the proposals and training.")] = 0,
    no_prune: Annotated[bool, Option("--no-prune", help="Train every trial to its last epoch.")] = False,
    nested: Annotated[
        bool, Option("--nested", help="Add nested cross-validation, at five times the cost.")
    ] = False,
    cpus: CpusOption = None,
    gpus: GpusOption = None,
    cpus_per_trial: Annotated[int | None, Option(metavar="N", help="Default: by the model's size.")] = None,
    gpus_per_trial: Annotated[float | None, Option(metavar="SHARE", help="Default: 0.25, 0.5 or 1.")] = None,
    address: AddressOption = None,
    wait: Annotated[
        str, Option(metavar="10m", help="How long a cluster may lack a node for a trial.")
    ] = "30s",
    tracking_uri: TrackingOption = None,
    engine: Annotated[
        str, Option(metavar="auto|fused|torch", help="Fused kernels, or plain PyTorch.")
    ] = "auto",
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search for the best network. The same command continues an interrupted search."""
    given = locals() | {"set": parse_overrides(set), "prune": not no_prune, "no_prune": None}
    from adtune.cli.live import LiveTable

    call(adtune.search, show_status, given | {"listeners": [LiveTable()]})
