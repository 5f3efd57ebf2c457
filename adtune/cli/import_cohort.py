"""``adtune import``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import adtune
from adtune.cli.cohort import show_cohort
from adtune.cli.options import JsonOption, WorkspaceOption
from adtune.cli.output import call, results
from adtune.cli.pairs import Texts, parse_table_options
from adtune.cohorts.matching.selection import MAX_DAYS


def import_cohort(
    tables: Annotated[list[Path], typer.Argument(metavar="TABLE", help="CSV, TSV or Excel tables.")],
    images: Annotated[
        Path | None, Option(metavar="DIR", help="The scans' folder. Default: the table's folder.")
    ] = None,
    columns: Annotated[
        Texts, Option("--column", metavar="ROLE=HEADER", help="Name a column, as in subject=Code.")
    ] = None,
    labels: Annotated[
        Texts, Option("--label", metavar="WORD=DIAGNOSIS", help="Map a label, as in SMC=NC.")
    ] = None,
    where: Annotated[
        Texts, Option(metavar="COLUMN=VALUE", help="Take a subset. Repeat a column to allow more values.")
    ] = None,
    tracer: Annotated[str | None, Option(metavar="NAME", help="Default: the only one, else FDG.")] = None,
    visits: Annotated[
        str | None, Option(metavar="baseline|all", help="Default: baseline, or all if the table lists paths.")
    ] = None,
    max_days: Annotated[
        int, Option(metavar="N", help="The longest gap between scan and diagnosis.")
    ] = MAX_DAYS,
    exclude: Annotated[Texts, Option(metavar="TEXT", help="Ignore files with this in their path.")] = None,
    frames: Annotated[
        str | None, Option(metavar="FROM-TO", help="Minutes of a dynamic scan to average. Default: all.")
    ] = None,
    assume_orientation: Annotated[
        bool, Option("--assume-orientation", help="Accept files with no orientation among others.")
    ] = False,
    align: Annotated[
        str, Option(metavar="auto|register|none", help="auto decides from the images.")
    ] = "auto",
    template: Annotated[Path | None, Option(metavar="FILE", help="Your own template, in MNI space.")] = None,
    reference: Annotated[
        str, Option(metavar="brain|cerebellum|FILE", help="The region whose mean scales intensity.")
    ] = "brain",
    voxel_size: Annotated[
        float | None, Option(metavar="MM", help="Default: 2, or the scans' own if that is 3 or more.")
    ] = None,
    test_fraction: Annotated[
        float | None, Option(metavar="F", help="The share of subjects to seal. Default: 0.2.")
    ] = None,
    cv_per_class: Annotated[
        int | None, Option(metavar="N", help="Seal all but N of each class. The papers used 90.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Draws the test set. Default: 0.")] = None,
    distinct: Annotated[
        Texts, Option(metavar="ID", help="This subject is not the person whom their scan resembles.")
    ] = None,
    skip_unreadable: Annotated[
        bool, Option("--skip-unreadable", help="Leave missing or damaged files out, and go on.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and plan, but write nothing.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Import tables and scans as the workspace's cohort, and seal a test set.

    The plain table has a row for each scan, with the columns subject, diagnosis (AD, MCI or NC) and path.
    ADNI's and BIDS's own tables work too. The tables given replace the cohort before.
    """
    call(adtune.import_cohort, show_cohort, parse_table_options(locals()))
    if not dry_run and not as_json:
        _show_next_steps(workspace)


def _show_next_steps(workspace: Path | None) -> None:
    from adtune.workspace.root import find_workspace

    option = f" --workspace {shlex.quote(str(workspace))}" if workspace else ""
    results.print(f"Workspace: {find_workspace(workspace).root}")
    results.print(f"Next, check the scans: adtune cohort{option}")
    results.print(f"Then: adtune search --task TASK{option}")
