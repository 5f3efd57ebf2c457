"""``adtune evaluate``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import adtune
from adtune.cli.options import ForceOption, JsonOption, SearchArgument, WorkspaceOption
from adtune.cli.output import call, results
from adtune.cli.pairs import Texts, parse_table_options
from adtune.cli.predict import CsvOption, show_skipped
from adtune.cli.scores import show_test
from adtune.cohorts.matching.selection import MAX_DAYS

if TYPE_CHECKING:
    from adtune.api.evaluate import EvaluationResult

_AS_IMPORT = "With --on: as for import."


def evaluate(
    name: SearchArgument = None,
    trial: Annotated[int | None, Option(metavar="N", help="The winner, or a trial that was tested.")] = None,
    on: Annotated[
        list[Path] | None, Option(metavar="TABLE", help="Score this cohort instead. Repeat for more tables.")
    ] = None,
    images: Annotated[Path | None, Option(metavar="DIR", help=_AS_IMPORT)] = None,
    columns: Annotated[Texts, Option("--column", metavar="ROLE=HEADER", help=_AS_IMPORT)] = None,
    labels: Annotated[Texts, Option("--label", metavar="WORD=DIAGNOSIS", help=_AS_IMPORT)] = None,
    where: Annotated[Texts, Option(metavar="COLUMN=VALUE", help=_AS_IMPORT)] = None,
    tracer: Annotated[str | None, Option(metavar="NAME", help=_AS_IMPORT)] = None,
    visits: Annotated[str | None, Option(metavar="baseline|all", help=_AS_IMPORT)] = None,
    max_days: Annotated[int, Option(metavar="N", help=_AS_IMPORT)] = MAX_DAYS,
    exclude: Annotated[Texts, Option(metavar="TEXT", help=_AS_IMPORT)] = None,
    skip_unusable: Annotated[
        bool, Option("--skip-unusable", help="With --on: leave out scans that cannot be scored.")
    ] = False,
    csv: CsvOption = None,
    force: ForceOption = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a search's winner on the sealed test set. Each opening is recorded and counted."""
    call(adtune.evaluate, partial(_show, workspace), parse_table_options(locals()))


def _show(workspace: Path | None, evaluation: "EvaluationResult") -> None:
    from adtune.workspace.root import open_workspace
    from adtune.workspace.searches.ledger import open_ledger

    results.print(f"Search '{evaluation.name}': {evaluation.task}. Model: {evaluation.model}.")
    if evaluation.repeated and not evaluation.external:
        results.print("This is its stored result. The test set was not opened again.")
    show_test(evaluation, open_ledger(open_workspace(workspace), evaluation.name).search.task.classes)
    show_skipped(evaluation.skipped)
    if evaluation.mlflow_model:
        results.print(f"Registered in MLflow as {evaluation.mlflow_model}")
