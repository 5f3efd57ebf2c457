"""The ``adtune`` command."""

import io
import logging
import sys
import traceback
import warnings
from typing import Annotated, Any

import typer

from adtune.cli.cohort import cohort
from adtune.cli.dashboard import dashboard
from adtune.cli.demo import demo
from adtune.cli.evaluate import evaluate
from adtune.cli.import_cohort import import_cohort
from adtune.cli.output import Notices, progress, results, show_error
from adtune.cli.phantom import phantom
from adtune.cli.predict import explain, export, predict
from adtune.cli.report import report
from adtune.cli.reproduce import reproduce
from adtune.cli.search import search
from adtune.cli.status import status
from adtune.errors import InputError, RunError
from adtune.gc_control import collect_sparingly

app = typer.Typer(
    help="Search for the best CNN that classifies Alzheimer's disease from brain PET. "
    "For research, not diagnosis.",
    epilog="A study is import, search, evaluate. Without scans, start with 'adtune demo'.",
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(short_help="Run the whole job on a synthetic cohort.")(demo)
app.command()(phantom)
app.command("import", short_help="Import tables and scans, and seal a test set.")(import_cohort)
app.command(short_help="Show the cohort's demographics, splits and quality.")(cohort)
app.command()(search)
app.command()(status)
app.command()(evaluate)
app.command()(report)
app.command(short_help="Serve the workspace's searches in MLflow.")(dashboard)
app.command()(predict)
app.command(short_help="Write maps of what a model is sensitive to.")(explain)
app.command(short_help="Write a search's model as one folder.")(export)
app.command()(reproduce)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        results.print(f"adtune {version('adtune')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Options that come before a command."""


def _show_usage_error(error: Any) -> None:
    text = io.StringIO()
    error.show(text)
    progress.print(text.getvalue(), end="")


def main() -> None:
    collect_sparingly()
    log = logging.getLogger("adtune")
    log.setLevel(logging.INFO)
    log.addHandler(Notices())
    log.propagate = False
    # Libraries quote users' text too: in their logs, their warnings and their tracebacks.
    logging.lastResort = Notices(logging.WARNING)
    warnings.showwarning = lambda message, category, *_: log.warning(f"{category.__name__}: {message}")
    try:
        sys.exit(app(prog_name="adtune", standalone_mode=False))
    except typer.TyperException as error:
        _show_usage_error(error)
        sys.exit(error.exit_code)
    except (InputError, RunError, OSError) as error:
        show_error(error)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception:
        progress.print(traceback.format_exc(), end="")
        sys.exit(1)
