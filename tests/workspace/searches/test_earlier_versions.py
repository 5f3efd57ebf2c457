"""What adtune 0.2.0 could leave in a workspace, and a small real study of it does not show."""

import csv
from dataclasses import asdict, replace

import nibabel
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

import adtune
from adtune.cli.main import app
from adtune.tuning.search.controller import Controller
from adtune.tuning.search.messages import Failure
from adtune.tuning.space.syntax import parse_space
from adtune.workspace.files import read_json, write_json
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import Ledger, open_ledger, write_ledger
from tests.support.fake_worker import advance, begin, outcome


@pytest.fixture
def misranked(trained):
    """Trial 2 is perfect within its folds, and lost to the poor trial 1 by its pooled AUC."""
    ledger = open_ledger(open_workspace(trained))
    labels, folds = np.array(ledger.search.labels), np.array(ledger.search.folds)
    first = ledger.trial(1)
    noise = np.random.default_rng(0).random(len(labels)) + 0.25 * (labels == 0)
    for number, values in ((1, noise / 1.25), (2, 0.1 + 0.18 * folds + 0.01 * (labels == 0))):
        record = replace(first, number=number)
        ledger.end_trial(record, np.column_stack([values, 1 - values])[None])
        write_json(ledger.folder / "trials" / f"{number}.json", asdict(record))
    return write_ledger(ledger.folder, replace(ledger.search, trials=2))


def test_the_headline_is_for_the_choice_that_was_really_made(misranked, trained):
    found = adtune.status(workspace=trained)
    assert (found.best.number, found.trials[1].score) == (1, 1)
    assert found.corrected.auc < 0.9
    assert "Trial 2 now ranks first. To train it again, repeat the search command." in found.verdict


@pytest.mark.parametrize("fails", [False, True])
def test_continuing_trains_the_best_trial_again_and_never_loses_its_record(misranked, fails):
    controller = Controller(misranked, parse_space({"depth": [2, 3]}, "ad_nc"))
    trial, _ = begin(controller)
    reports = [Failure("Out of memory.")] if fails else [outcome(epoch, 1.0) for epoch in range(1, 11)]
    for report in reports:
        advance(controller, trial, report)
    assert (trial.number, controller.next_trial()) == (2, None)
    for ledger in (misranked, Ledger(misranked.folder)):
        assert [each.state for each in ledger.trials()] == ["complete", "complete"]
        assert ledger.winner().number == (1 if fails else 2)


def test_a_test_whose_model_was_deleted_can_still_be_read(trained, train):
    test = adtune.evaluate(workspace=trained)
    ledger = train(trained, epochs=1)
    stored = read_json(ledger.final_test_file(1))
    write_json(
        ledger.folder / "final_test.json",
        {k: v for k, v in stored.items() if k not in ("predictions", "model", "time")},
    )
    ledger.final_test_file(1).unlink()
    ledger.weights_file(1).unlink()
    again = adtune.evaluate(trial=1, workspace=trained)
    assert (again.scores, again.predictions, again.openings) == (test.scores, (), 1)
    shown = CliRunner().invoke(app, ["status", "--workspace", str(trained)]).stdout
    assert "deleted the network of trial 1, so predict, explain and export use trial 2 (not tested)" in shown
    with pytest.raises(adtune.InputError, match="no model of trial 1"):
        adtune.export(trained.parent / "model", trial=1, workspace=trained)


def as_unchecked(workspace):
    [file] = workspace.glob("cohorts/*/cohort.json")
    write_json(file, {key: value for key, value in read_json(file).items() if key != "checked"})


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_copy_that_was_imported_is_refused_before_it_is_scored(small_phantom, train, tmp_path, side):
    with (small_phantom / "cohort.csv").open(newline="") as file:
        rows = [
            (r["subject"], r["diagnosis"], small_phantom / r["path"], "train") for r in csv.DictReader(file)
        ]
    _, diagnosis, original, _ = next(row for row in rows if row[1] == "AD")
    image = nibabel.load(original)
    nibabel.Nifti1Image(gaussian_filter(image.get_fdata(), 0.4), image.affine).to_filename(
        tmp_path / "copy.nii"
    )
    rows.append(("copy", diagnosis, tmp_path / "copy.nii", side))
    with (tmp_path / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("subject", "diagnosis", "path", "split"), *rows])
    workspace = tmp_path / "workspace"
    adtune.import_cohort(tmp_path / "table.csv", distinct="copy", workspace=workspace)
    train(workspace, epochs=1)
    as_unchecked(workspace)
    with pytest.raises(adtune.InputError, match="shows the same person"):
        if side == "train":
            adtune.search("ad_nc", name="new", workspace=workspace)
        else:
            adtune.evaluate(workspace=workspace)
    assert not list(workspace.glob("openings/*"))


def test_a_members_scan_that_was_taken_as_the_template_is_not_exported(
    small_phantom, train, tmp_path, monkeypatch
):
    workspace = tmp_path / "workspace"
    monkeypatch.setattr("adtune.cohorts.preparation.template_checks.GivenImage._refuse", lambda *_: None)
    adtune.import_cohort(
        small_phantom / "cohort.csv", template=min(small_phantom.glob("scans/*")), workspace=workspace
    )
    train(workspace, epochs=1)
    as_unchecked(workspace)
    with pytest.raises(adtune.InputError, match="template is one subject's scan"):
        adtune.export(tmp_path / "model", workspace=workspace)
