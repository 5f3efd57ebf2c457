"""Scoring a search's model on the sealed test set, or on another cohort."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adtune.api.csv_output import CsvOutput
from adtune.cohorts.matching.collection import collect
from adtune.cohorts.matching.selection import MAX_DAYS, Selection, selection_of
from adtune.errors import InputError
from adtune.evaluation.external import validate_externally
from adtune.evaluation.final_test import run_final_tests
from adtune.evaluation.stored_tests import Evaluation
from adtune.inference.model import model_in_use
from adtune.tracking.mlflow.destination import destination_of
from adtune.tracking.mlflow.mirror import publish
from adtune.tracking.mlflow.model_records import model_uri
from adtune.workspace.root import PathLike, open_workspace
from adtune.workspace.searches.ledger import evaluating, open_ledger


@dataclass(frozen=True)
class EvaluationResult(Evaluation):
    """``mlflow_model`` is the model's URI in the search's MLflow store, if it is registered there."""

    mlflow_model: str | None = None


def evaluate(
    name: str | None = None,
    *,
    trial: int | None = None,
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
    force: bool = False,
    workspace: PathLike | None = None,
) -> EvaluationResult:
    """Score a search's winner on the sealed test set, or on another cohort.

    Each opening of the test set is recorded. A model that was tested before gives its stored result.

    Args:
        name: The search's name. Default: the latest search.
        trial: The winner or a tested trial, by number. Default: the winner, or with ``on``, the last tested.
        on: The table or tables of another cohort, to score instead. They are read with these options:
        images, columns, labels, where, tracer, visits, max_days, exclude: See ``import_cohort``.
        skip_unusable: With ``on``, leave out scans that cannot be scored.
        csv: A file to write each subject's prediction to.
        force: Replace files that exist with other content.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        ``scores`` with 95% intervals, all ``metrics``, the ``baselines``, and each subject's ``predictions``.

    Example:
        >>> adtune.evaluate("ad_nc", workspace="study").scores.auc
        >>> adtune.evaluate("ad_nc", on="other-site.csv", workspace="study").verdict
    """
    home = open_workspace(workspace)
    ledger = open_ledger(home, name)
    destination_of(ledger)  # If that is damaged, it is named before the test set is opened.
    header = ("subject", "diagnosis", "label", *ledger.search.task.classes)
    table = CsvOutput(csv, (*header, "synthetic", "search", "trial"), force=force)

    def deliver(test: Evaluation) -> None:
        about = (test.synthetic, test.name, test.trial)
        table.write(
            (each.subject, each.diagnosis, each.label, *each.probabilities.values(), *about)
            for each in test.predictions
        )

    selection = selection_of(
        columns=columns, labels=labels, where=where, tracer=tracer, visits=visits, max_days=max_days,
        exclude=exclude,
    )  # fmt: skip
    if on is not None:
        collection = collect([on] if isinstance(on, str | os.PathLike) else on, images, selection)
        with evaluating(ledger):
            model = model_in_use(home, ledger, trial, externally=False)
            evaluation = validate_externally(
                home, ledger, model, collection, skip_unusable=skip_unusable, deliver=deliver
            )
    elif images or skip_unusable or selection != Selection():
        raise InputError("Options that describe a table need --on TABLE. The test set was not opened.")
    else:
        [evaluation] = run_final_tests(home, [ledger], trial=trial, deliver=deliver)
    publish(home, ledger)
    return EvaluationResult(**vars(evaluation), mlflow_model=model_uri(ledger, evaluation.trial))
