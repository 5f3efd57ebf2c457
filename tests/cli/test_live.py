import io
from dataclasses import replace
from types import SimpleNamespace

import pytest
from rich.console import Console

from adtune.cli.live import LiveTable
from adtune.tasks import TASKS
from adtune.tuning.search.listeners import EpochReport, FoldProgress
from adtune.workspace.searches.ledger import write_ledger
from adtune.workspace.searches.records import Links, SearchRecord, TrialRecord


@pytest.fixture
def ledger(tmp_path):
    search = SearchRecord(
        name="study", id="", task=TASKS["ad_nc"], space="", metric="auc", seed=0, cohort="", synthetic=True,
        subjects=[], labels=[], folds=[0, 1, 2, 3, 4], trials=9, started=0,
        definition={"depth": [3, 4], "weights": ["hub", "[red]file"], "epochs": 4},
    )  # fmt: skip
    return write_ledger(tmp_path, search)


def test_the_table_shows_running_and_ended_trials_the_best_and_the_time_left(ledger):
    console = Console(file=io.StringIO(), force_terminal=True, width=120, color_system=None)
    table = LiveTable(console)
    table.search_started(ledger, Links())
    table.budget_known(9, 600)
    for number, state, score in [(1, "complete", 0.7), (2, "pruned", 0.9)]:
        table.trial_started(number, {})
        table.trial_ended(TrialRecord(number=number, state=state, params={"depth": 3}, epochs=2, score=score))
    table.trial_started(3, {"depth": 3, "weights": "[red]file"})
    table.epoch_ended(
        3, EpochReport(epoch=1, epochs=4, score=0.6, loss=1, learning_rate=1, scan_steps=1, seconds=1)
    )
    table.search_ended(ledger)

    with console.capture() as shown:
        console.print(table.view())
    headline, _, *rows, _ = shown.get().splitlines()
    assert headline.startswith(
        "study (synthetic): 2 of 9 trials, best so far 0.700 (trial 1, uncorrected), about"
    )
    assert [row.split() for row in rows] == [
        ["3", "running", "1/4", "0.600", "weights=[red]file"],
        ["1", "complete", "2", "0.700"],
        ["2", "pruned", "2", "0.900"],
    ]


def test_a_log_hears_of_a_long_trial_that_continues_and_of_no_fixed_setting(ledger, monkeypatch):
    clock = SimpleNamespace(now=1, monotonic=lambda: clock.now)
    monkeypatch.setattr("adtune.cli.live.time", clock)
    console = Console(file=io.StringIO(), force_terminal=False, markup=False, width=120)
    table = LiveTable(console)
    table.search_started(ledger, Links())
    table.budget_known(1, float("inf"))
    table.trial_started(1, {})
    clock.now += 600
    table.fold_progressed(1, FoldProgress(fold=4, epoch=1, epochs=4))
    clock.now += 1
    table.fold_progressed(1, FoldProgress(fold=4, epoch=2, epochs=4))
    params = {"depth": 3, "epochs": 4}
    table.trial_ended(TrialRecord(number=1, state="complete", params=params, epochs=4, score=0.7))

    assert console.file.getvalue().splitlines()[:3] == [
        "Trial 1 has ended epoch 1/4 of fold 4.",
        "  study (synthetic): 0 of 1 trials, about 70 min left",
        "Trial 1 complete after epoch 4: auc 0.700 [depth=3]",
    ]


@pytest.mark.parametrize(("prune", "left"), [(True, "about 31 min left"), (False, "about 2.6 h left")])
def test_the_time_left_allows_for_the_trials_that_will_be_pruned(ledger, monkeypatch, prune, left):
    clock = SimpleNamespace(now=1, monotonic=lambda: clock.now)
    monkeypatch.setattr("adtune.cli.live.time", clock)
    console = Console(file=io.StringIO(), force_terminal=False, markup=False, width=120)
    table = LiveTable(console)
    table.search_started(write_ledger(ledger.folder, replace(ledger.search, prune=prune)), Links())
    table.budget_known(43, float("inf"))
    report = EpochReport(epoch=1, epochs=1, score=0.6, loss=1, learning_rate=1, scan_steps=1, seconds=1)
    for number in range(1, 5):
        table.trial_started(number, {})
        clock.now += 240
        table.epoch_ended(number, report)
        table.trial_ended(TrialRecord(number=number, state="complete", params={}, epochs=1, score=0.6))
    assert console.file.getvalue().splitlines()[-1].endswith(left)
