"""The ``adtune`` command."""

import logging
import sys

import typer

from adtune.cli.cohort import cohort
from adtune.cli.dashboard import dashboard
from adtune.cli.demo import demo
from adtune.cli.evaluate import evaluate
from adtune.cli.import_cohort import import_cohort
from adtune.cli.output import progress
from adtune.cli.phantom import phantom
from adtune.cli.predict import explain, export, predict
from adtune.cli.report import report
from adtune.cli.reproduce import reproduce
from adtune.cli.search import search
from adtune.cli.status import status
from adtune.errors import InputError, RunError

app = typer.Typer(
    help="Search for the best CNN that classifies Alzheimer's disease from brain PET. "
    "For research, not diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(phantom)
app.command("import")(import_cohort)
app.command()(cohort)
app.command()(search)
app.command()(status)
app.command()(evaluate)
app.command()(report)
app.command()(dashboard)
app.command()(predict)
app.command()(explain)
app.command()(export)
app.command()(reproduce)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        progress.print(record.getMessage())


def main() -> None:
    log = logging.getLogger("adtune")
    log.setLevel(logging.INFO)
    log.addHandler(_Notices())
    log.propagate = False
    try:
        app(prog_name="adtune")
    except (InputError, RunError, OSError) as error:
        progress.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
