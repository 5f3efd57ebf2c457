"""Scoring a search's winner on the sealed test set, or on another cohort."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from adtune.cohorts.collection import collect
from adtune.cohorts.selection import MAX_DAYS, Selection, selection_of
from adtune.errors import InputError
from adtune.evaluation.external import validate_externally
from adtune.evaluation.final_test import Evaluation, run_final_tests
from adtune.reporting.spreadsheet import check_csv_destination, write_csv
from adtune.tasks import classes_of
from adtune.tracking.mirror import publish
from adtune.workspace.ledger import open_ledger
from adtune.workspace.root import PathLike, open_workspace

_FIRST_COLUMNS = ("subject", "diagnosis", "label")


def evaluate(
    name: str | None = None,
    *,
    on: PathLike | Sequence[PathLike] | None = None,
    images: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    where: Mapping[str, str | Sequence[str]] | None = None,
    tracer: str | None = None,
    visits: str | None = None,
    max_days: int = MAX_DAYS,
    exclude: str | Sequence[str] = (),
    skip_unusable: bool = False,
    csv: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Evaluation:
    """Open the test set for the search ``name``, by default the latest. Each call is recorded and counted.

    With ``on``, the cohort in those tables is scored instead. They are read as by ``import_cohort``, with
    the options of the same names. ``csv`` is a file for each subject's result.
    """
    if csv:
        check_csv_destination(Path(csv).expanduser(), _FIRST_COLUMNS)
    home = open_workspace(workspace)
    ledger = open_ledger(home, name)
    selection = selection_of(
        columns=columns, labels=labels, where=where, tracer=tracer, visits=visits, max_days=max_days,
        exclude=exclude,
    )  # fmt: skip
    if on is not None:
        collection = collect([on] if isinstance(on, str | os.PathLike) else on, images, selection)
        evaluation = validate_externally(home, ledger, collection, skip_unusable=skip_unusable)
    elif images or selection != Selection():
        raise InputError("Options that describe a table need --on TABLE. The test set was not opened.")
    else:
        [evaluation] = run_final_tests(home, [ledger])
    if csv:
        header = (*_FIRST_COLUMNS, *classes_of(evaluation.task), "synthetic")
        rows = [
            (each.subject, each.diagnosis, each.label, *each.probabilities.values(), evaluation.synthetic)
            for each in evaluation.predictions
        ]
        write_csv(Path(csv).expanduser(), header, rows)
    publish(home, ledger)
    return evaluation
