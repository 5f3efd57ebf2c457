import shutil
import subprocess
import sys

import numpy as np
import pytest

from adtune.evaluation.summary import cached_summary, peek_summary, summarise
from adtune.workspace.cohort_store import load_cohort
from adtune.workspace.ledger import open_ledger
from adtune.workspace.ledger_records import TrialRecord
from adtune.workspace.root import open_workspace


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
    assert summarise(home, ledger) == cached_summary(ledger) == peek_summary(home, ledger)
    add_trial(ledger, "failed", None, None)
    assert cached_summary(ledger) is None
    assert len(peek_summary(home, ledger).baselines) == 4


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
    assert summarise(*search) is None and peek_summary(*search) is None


def test_a_summary_reads_no_test_scan(search):
    home, ledger = search
    cohort = load_cohort(home)
    for scan in cohort.scans:
        if scan.split == "test":
            cohort.path(scan).unlink()
    assert summarise(home, ledger).baselines


def test_peeking_fits_nothing_and_writes_nothing(trained):
    script = """
import sys
from adtune.evaluation.summary import peek_summary
from adtune.workspace.ledger import open_ledger
from adtune.workspace.root import open_workspace
home = open_workspace(sys.argv[1])
assert peek_summary(home, open_ledger(home)).baselines == ()
assert not {"sklearn", "torch"} & set(sys.modules)
"""
    before = sorted(trained.rglob("*"))
    subprocess.run([sys.executable, "-c", script, trained], check=True)
    assert sorted(trained.rglob("*")) == before
