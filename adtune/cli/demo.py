"""``adtune demo``."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import adtune
from adtune.cli.options import ForceOption, JsonOption
from adtune.cli.output import emit, results
from adtune.cli.scores import show_test
from adtune.cli.status import show_status

if TYPE_CHECKING:
    from adtune.api.demo import Demo


def demo(
    voxel_size: Annotated[float, Option(metavar="MM", help="Larger voxels are quicker.")] = 2.0,
    force: ForceOption = False,
    workspace: Annotated[Path | None, Option(metavar="DIR", help="Default: ./adtune-demo.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the whole job on a synthetic cohort: phantom, import, search and evaluate."""
    from adtune.cli.live import LiveTable

    done = adtune.demo(voxel_size=voxel_size, force=force, listeners=[LiveTable()], workspace=workspace)
    emit(done, _show, as_json=as_json)


def _show(demo: "Demo") -> None:
    show_status(demo.search)
    show_test(demo.test, demo.search.classes)
    results.print(f"\nOn this synthetic cohort, the best possible accuracy is {demo.best_accuracy:.2f}.")
    results.print(f"Report: {demo.report}")
    results.print(f"Every trial in MLflow: adtune dashboard --workspace {shlex.quote(str(demo.workspace))}")
