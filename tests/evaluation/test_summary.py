import shutil
import subprocess
import sys

import numpy as np
import pytest

import adtune
from adtune.evaluation.summary import summarise, was_summarised
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import claiming, open_ledger
from adtune.workspace.searches.records import TrialRecord


@pytest.fixture
def search(trained):
    home = open_workspace(trained)
    return home, open_ledger(home)


def add_trial(ledger, state, predictions, score):
    record = TrialRecord(number=len(ledger.trials()) + 1, state=state, params={}, epochs=1, score=score)
    ledger.end_trial(record, None if predictions is None else predictions[None])


def test_a_strong_effect_beats_chance_but_not_the_linear_model(search):
    summary = summarise(*search)
    outcomes = {baseline.name: baseline.outcome for baseline in summary.baselines}
    assert list(outcomes) == ["chance", "age_sex", "site", "voxels"]
    assert (outcomes["chance"], outcomes["voxels"]) == ("better", "no better")
    assert (
        summary.corrected.auc_low
        < summary.corrected.auc
        == pytest.approx(summary.best.metrics["auc"], abs=0.02)
    )
    assert "24 synthetic subjects" in summary.verdict and "no better than" in summary.verdict
    for factor in ("sex", "age", "site"):
        assert sum(group.subjects for group in summary.subgroups if group.factor == factor) == 24


def test_the_summary_is_kept_until_another_trial_ends(search):
    home, ledger = search
    assert summarise(home, ledger) == summarise(home, ledger, read_only=True)
    assert was_summarised(ledger)
    add_trial(ledger, "failed", None, None)
    assert not was_summarised(ledger)
    assert len(summarise(home, ledger, read_only=True).baselines) == 4


def test_pruned_trials_are_candidates_but_neither_winners_nor_ties(search):
    home, ledger = search
    first, truth = ledger.trial(1), np.eye(2)[ledger.search.labels]
    add_trial(ledger, "pruned", truth, 1.0)
    add_trial(ledger, "complete", ledger.predictions(1)[-1], first.score)
    add_trial(ledger, "complete", 1 - truth, 0.0)
    add_trial(ledger, "failed", None, None)
    summary = summarise(home, ledger)
    assert (summary.best.number, summary.ties, summary.corrected.candidates) == (1, (3,), 4)


def test_there_is_no_summary_without_a_complete_trial(search):
    shutil.rmtree(search[1].folder / "trials")
    assert summarise(*search) is None and summarise(*search, read_only=True) is None


def test_a_summary_reads_no_test_scan(search):
    home, ledger = search
    cohort = load_cohort(home)
    for scan in cohort.scans:
        if scan.split == "test":
            cohort.path(scan).unlink()
    assert summarise(home, ledger).baselines


def test_peeking_at_a_running_search_fits_nothing_and_writes_nothing(trained):
    script = """
import sys
from adtune.evaluation.summary import summarise
from adtune.workspace.searches.ledger import claiming, open_ledger
from adtune.workspace.root import open_workspace
home = open_workspace(sys.argv[1])
assert summarise(home, open_ledger(home), read_only=True).baselines == ()
assert not {"sklearn", "torch"} & set(sys.modules)
"""
    with claiming(trained / "searches" / "ad_nc"):
        before = sorted(trained.rglob("*"))
        subprocess.run([sys.executable, "-c", script, trained], check=True)
        assert sorted(trained.rglob("*")) == before


def test_a_rerun_says_how_many_other_searches_used_its_subjects(search, train, table_of):
    home, ledger = search
    assert "other search" not in summarise(home, ledger).verdict
    train(home.root, "another-task", "mci_nc", epochs=1)
    scans = load_cohort(home).scans
    adtune.import_cohort(
        table_of([(f"new{n}", s.diagnosis, s.source) for n, s in enumerate(scans)]), workspace=home.root
    )
    train(home.root, "rerun", epochs=1)
    for name in ("ad_nc", "rerun"):
        found = adtune.status(name, workspace=home.root)
        assert found.other_searches == 1
        assert "1 other search used these subjects for this task" in found.verdict


def test_a_search_of_other_people_is_not_counted(search, train, fresh_phantom):
    home, ledger = search
    adtune.import_cohort(fresh_phantom / "cohort.csv", workspace=home.root)
    train(home.root, "others", epochs=1)
    assert summarise(home, ledger).other_searches == 0


def test_folds_that_differ_in_offset_cost_no_auc(search):
    home, ledger = search
    labels, folds = np.array(ledger.search.labels), np.array(ledger.search.folds)
    first = 0.1 + 0.18 * folds + 0.05 * (labels == 0)
    shutil.rmtree(ledger.folder / "trials")
    for _ in range(2):
        add_trial(open_ledger(home), "complete", np.column_stack([first, 1 - first]), 1.0)
    summary = summarise(home, open_ledger(home))
    assert summary.best.metrics["auc"] == summary.corrected.auc == 1
    assert {group.scores.auc.value for group in summary.subgroups if group.scores.auc} == {1}
