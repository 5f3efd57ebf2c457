"""``adtune predict``, ``explain`` and ``export``: using a search's model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import adtune
from adtune.cli.options import ForceOption, JsonOption, WorkspaceOption
from adtune.cli.output import call, figure, results, synthetic_note
from adtune.cli.scores import show_table

if TYPE_CHECKING:
    from adtune.api.explain import Explanations
    from adtune.api.export import Export
    from adtune.api.predict import Predictions
    from adtune.cohorts.records import Note
    from adtune.inference.model import Prediction

SearchOption = Annotated[str | None, Option(metavar="NAME", help="The search. Default: the latest one.")]
TrialOption = Annotated[
    int | None, Option(metavar="N", help="The winner or a tested trial. Default: the one tested last.")
]
ModelOption = Annotated[
    Path | None, Option(metavar="FOLDER", help="An exported model, in place of a search.")
]
CsvOption = Annotated[
    Path | None, Option(metavar="FILE", help="Also write each prediction to this CSV file.")
]
SkipOption = Annotated[
    bool, Option("--skip-unusable", help="Leave out scans that are damaged or unlike the training scans.")
]
_SCANS = Argument(metavar="SCAN", help="Files, or folders of them.")
_SKIPPED_SHOWN = 20


def predict(
    scans: Annotated[list[Path], _SCANS],
    search: SearchOption = None,
    trial: TrialOption = None,
    model: ModelOption = None,
    skip_unusable: SkipOption = False,
    csv: CsvOption = None,
    force: ForceOption = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give each scan a label and calibrated probabilities. For research, not diagnosis."""
    call(adtune.predict, _show_predictions, locals())


def explain(
    scans: Annotated[list[Path] | None, _SCANS] = None,
    search: SearchOption = None,
    trial: TrialOption = None,
    model: ModelOption = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: ./relevance-NAME.")] = None,
    force: ForceOption = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a relevance map for each scan and a mean map for each class, as NIfTI and as pictures."""
    call(adtune.explain, _show_explanations, locals())


def export(
    out: Annotated[Path, Argument(metavar="FOLDER", help="A new or empty folder.")],
    search: SearchOption = None,
    trial: TrialOption = None,
    anonymous: Annotated[
        bool, Option(help="--no-anonymous adds what lets the model recognise its training subjects.")
    ] = True,
    force: ForceOption = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a search's model as one folder, for 'predict --model' without the workspace."""
    call(adtune.export, _show_export, locals())


def show_skipped(skipped: Sequence["Note"]) -> None:
    for note in skipped[:_SKIPPED_SHOWN]:
        results.print(f"Skipped {note}")
    if len(skipped) > _SKIPPED_SHOWN:
        results.print(f"Skipped {len(skipped) - _SKIPPED_SHOWN} more, which --json lists.")


def _show_predictions(found: "Predictions") -> None:
    _show_scans(found.predictions, found)
    show_skipped(found.skipped)


def _show_explanations(found: "Explanations") -> None:
    if found.scans:
        _show_scans(found.scans, found)
    else:
        results.print(f"Model: {_named(found)}.")
    for scan in found.scans:
        results.print(f"Map for {scan.label}: {scan.map}, {scan.picture}")
    if found.mean:
        files = ", ".join(map(str, [*found.mean.maps.values(), found.mean.picture]))
        subjects = f"{found.mean.subjects} subjects{synthetic_note(found.synthetic)}"
        results.print(f"Mean maps of {subjects}: {files}")


def _show_export(done: "Export") -> None:
    results.print(f"Model: {_named(done)}. It is in {done.path}")
    if done.user_files:
        results.print(
            f"The folder holds the {' and the '.join(done.user_files)} that you gave to the import. "
            "Check that you may share that."
        )
    if not done.anonymous:
        results.print(
            "With this folder, anyone who has a person's scan can tell if the model trained on them."
        )


def _show_scans(predictions: Sequence["Prediction"], found: "Predictions | Explanations") -> None:
    rows = [
        (each.path, each.label, *map(figure, each.probabilities.values()), _mark(each))
        for each in predictions
    ]
    show_table(("Scan", "Label", *predictions[0].probabilities, "Note"), rows)
    results.print(
        f"Model: {_named(found)}. Probabilities are for equally common classes. For research, not diagnosis."
    )
    if any(each.sealed for each in predictions):
        results.print("A scan is in the sealed test set, so this was recorded as an opening.")


def _mark(prediction: "Prediction") -> str:
    if prediction.trained_on:
        return "trained on"
    return "test set" if prediction.sealed else ""


def _named(result: "Predictions | Explanations | Export") -> str:
    return f"{result.model} of the search '{result.search}'{synthetic_note(result.synthetic)}"
