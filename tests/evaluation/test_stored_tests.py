"""A tested model stays, with its result, whatever the search and the cohort do afterwards."""

import csv
import json
import shutil
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import adtune
from adtune.cli.main import app
from adtune.inference import model as models
from adtune.inference.model import Model, load_model
from adtune.tasks import TASKS
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import claiming, open_ledger


def overtake(workspace):
    """End a better trial with other weights, as a running search would."""
    ledger = open_ledger(open_workspace(workspace))
    former = ledger.winner()
    record = replace(former, number=former.number + 1, score=former.score + 0.01)
    weights = {name: 0.9 * each for name, each in ledger.weights(former.number).items()}
    ledger.end_trial(record, ledger.predictions(former.number), weights)
    ledger.drop_weights(keeping=record)


def run(workspace, *words):
    shown = CliRunner().invoke(app, [*map(str, words), "--workspace", str(workspace)], catch_exceptions=False)
    return " ".join(shown.stdout.split())


@pytest.fixture
def scan(fresh_phantom):
    return min(fresh_phantom.glob("scans/*"))


def test_the_tested_model_is_used_until_the_next_one_is_tested(trained, scan, tmp_path):
    assert "trial 1 (not tested)" in run(trained, "predict", scan)
    first, before = adtune.evaluate(workspace=trained), adtune.predict(scan, workspace=trained)
    overtake(trained)
    assert adtune.predict(scan, workspace=trained) == before
    assert adtune.explain(out=tmp_path / "maps", workspace=trained).model == before.model
    assert "trial 1 (tested)" in run(trained, "export", tmp_path / "model")
    assert adtune.predict(scan, model=tmp_path / "model").predictions[0].probabilities == (
        before.predictions[0].probabilities
    )
    assert "use trial 1 (tested). To use the winner, trial 2 (not tested), evaluate it" in run(
        trained, "status"
    )

    second = adtune.evaluate(workspace=trained)
    assert (second.trial, second.openings) == (2, 2)
    assert adtune.predict(scan, workspace=trained).predictions != before.predictions
    assert adtune.predict(scan, trial=1, workspace=trained) == before
    assert adtune.evaluate(trial=1, workspace=trained) == replace(first, openings=2, repeated=True)
    assert adtune.status(workspace=trained).in_use == second.model


def test_a_model_that_was_tested_on_another_cohort_stays_too(trained, fresh_phantom, scan):
    table = fresh_phantom / "cohort.csv"
    adtune.evaluate(on=table, workspace=trained)
    overtake(trained)
    assert str(adtune.predict(scan, workspace=trained).model) == "trial 1 (tested)"
    assert "Trial 1 on another cohort: On 12" in run(trained, "status")
    assert adtune.evaluate(on=table, workspace=trained).trial == 2
    assert adtune.evaluate(workspace=trained).trial == 2
    overtake(trained)
    assert adtune.evaluate(on=table, workspace=trained).trial == 2


def test_a_trial_without_a_model_is_refused_with_those_that_have_one(trained, scan):
    overtake(trained)
    with pytest.raises(adtune.InputError, match=r"no model of trial 1.*tested trials: 2\."):
        adtune.predict(scan, trial=1, workspace=trained)


def test_reading_a_test_again_opens_nothing_and_reads_no_scan(trained, tmp_path):
    assert adtune.status(workspace=trained).test is None
    first = adtune.evaluate(workspace=trained)
    shutil.rmtree(trained / "scans")
    with claiming(trained / "searches" / "ad_nc"):  # The search may be running again.
        assert adtune.evaluate(csv=tmp_path / "again.csv", workspace=trained) == replace(first, repeated=True)
    assert len((tmp_path / "again.csv").read_text("utf-8").splitlines()) == 1 + first.subjects


def test_status_shows_the_test_with_todays_openings_and_no_subject(trained):
    test = adtune.evaluate(workspace=trained)
    adtune.predict(test.predictions[0].scans, workspace=trained)
    assert adtune.status(workspace=trained).test == replace(test.without_subjects(), openings=2)
    assert "opened 2 times" in run(trained, "status")
    shown = run(trained, "status", "--json")
    assert json.loads(shown)["test"]["model"]["members"] == [{"trial": 1, "weight": 1.0}]
    assert "SYN" not in shown


def test_a_model_outlasts_a_change_of_leader_after_it_was_loaded(trained, scan, tmp_path):
    home = open_workspace(trained)
    expected = load_model(home, open_ledger(home)).predict([scan])
    model = load_model(home, open_ledger(home))
    overtake(trained)
    assert not model.weights.path.exists()
    model.save(tmp_path / "model")
    assert model.predict([scan]) == Model.load(tmp_path / "model").predict([scan]) == expected


def test_predict_follows_a_leader_that_changes_as_it_starts(trained, scan, monkeypatch):
    opened = models.WeightsFile

    def too_late(path):
        if path.stem == "1":
            overtake(trained)
        return opened(path)

    monkeypatch.setattr(models, "WeightsFile", too_late)
    assert str(adtune.predict(scan, workspace=trained).model) == "trial 2 (not tested)"


@pytest.mark.parametrize(("split", "label"), [("cv", "MCI"), ("test", "MCI"), ("test", "FTD"), ("cv", "")])
def test_corrected_labels_are_never_scored_against_in_silence(trained, small_phantom, tmp_path, split, label):
    subject = load_cohort(open_workspace(trained)).task(TASKS["ad_nc"], split).scans[0]
    with (small_phantom / "cohort.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))

    def import_with(exclude=(), **changes):
        with (tmp_path / "new.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            table.writerows(row | changes if row["subject"] == subject.subject else row for row in rows)
        adtune.import_cohort(tmp_path / "new.csv", images=small_phantom, exclude=exclude, workspace=trained)

    adtune.report(workspace=trained)
    assert not adtune.status(workspace=trained).report_outdated
    import_with(age="50")
    import_with(diagnosis=label)
    assert adtune.status(workspace=trained).relabelled == 1
    assert "out of date: run 'adtune report ad_nc'" in run(trained, "status")
    import_with(exclude=rows[-1]["subject"], diagnosis=label)
    import_with(exclude=[subject.subject, rows[-2]["subject"]])
    with pytest.raises(adtune.InputError, match="changed the diagnosis of 1 of its subjects"):
        adtune.evaluate(workspace=trained)
    assert "This search is out of date" in run(trained, "status")
    assert "This search is out of date" in adtune.report(workspace=trained).path.read_text("utf-8")
    import_with(age="50")
    import_with(exclude=subject.subject)
    assert adtune.status(workspace=trained).relabelled == 0
    assert adtune.evaluate(workspace=trained).openings == 1


def test_a_stored_result_is_given_without_reading_the_other_cohorts(trained, monkeypatch):
    first = adtune.evaluate(workspace=trained)
    monkeypatch.delattr("adtune.workspace.openings.load_cohorts")
    assert adtune.evaluate(workspace=trained) == replace(first, repeated=True)


def test_status_parses_a_stored_result_once(trained, monkeypatch):
    adtune.evaluate(workspace=trained)
    read = []

    def read_json(path):
        read.append(path.name)
        return json.loads(path.read_bytes())

    monkeypatch.setattr("adtune.workspace.searches.ledger.read_json", read_json)
    assert adtune.status(workspace=trained).test.trial == 1
    assert read.count("trial-1.json") == 1
