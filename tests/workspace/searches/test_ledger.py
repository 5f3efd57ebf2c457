from dataclasses import asdict, replace

import numpy as np
import pytest

from adtune.errors import InputError
from adtune.tasks import TASKS
from adtune.workspace.files import write_json
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import claiming, open_ledger, search_folder, write_ledger
from adtune.workspace.searches.records import Links, SearchRecord, TrialRecord


def add_search(workspace, name, last_run=0.0):
    record = SearchRecord(
        name=name, id=name, task=TASKS["ad_nc"], space="quick", metric="auc", seed=0, cohort="",
        synthetic=True, subjects=["a", "b"], labels=[0, 1], folds=[0, 1], trials=12, started=0,
        last_run=last_run,
    )  # fmt: skip
    return write_ledger(search_folder(workspace, name), record)


def test_the_winner_is_the_earliest_best_complete_trial(tmp_path):
    ledger = add_search(Workspace(tmp_path), "first")
    for number, state, score in [
        (10, "complete", 0.8),
        (2, "complete", 0.8),
        (1, "pruned", 0.9),
        (3, "failed", None),
    ]:
        ledger.start_trial(number, {"depth": number})
        record = TrialRecord(number=number, state=state, params={}, epochs=1, score=score)
        ledger.end_trial(record, np.full((1, 2, 2), number))
    ledger.start_trial(4, {"depth": 4})
    reopened = open_ledger(Workspace(tmp_path))
    assert [trial.number for trial in reopened.trials()] == [1, 2, 3, 10]
    assert reopened.winner().number == 2
    assert reopened.predictions(10).max() == 10
    assert reopened.unfinished() == {4: {"depth": 4}}


def test_a_search_is_found_by_name_or_as_the_latest(tmp_path):
    workspace = Workspace(tmp_path)
    with pytest.raises(InputError, match="no search in"):
        open_ledger(workspace)
    add_search(workspace, "alpha", last_run=2)
    add_search(workspace, "beta", last_run=1)
    assert [open_ledger(workspace, name).search.name for name in (None, "beta")] == ["alpha", "beta"]
    with pytest.raises(InputError, match="Did you mean 'alpha'"):
        open_ledger(workspace, "alpah")


@pytest.mark.parametrize("name", ["", "..", "../up", "a/b", ".hidden", "two words", "line\n", "x" * 81])
def test_a_name_cannot_leave_the_workspace(tmp_path, name):
    with pytest.raises(InputError, match="cannot be named"):
        search_folder(Workspace(tmp_path), name)


def test_one_writer_for_a_name_and_links_only_while_it_runs(tmp_path):
    first, second = (add_search(Workspace(tmp_path), name) for name in ("first", "second"))
    with claiming(first.folder), claiming(second.folder):
        first.publish_links(Links(dashboard="http://127.0.0.1:1"))
        assert first.links().dashboard == "http://127.0.0.1:1"
        with pytest.raises(InputError, match="'first' is running already"), claiming(first.folder):
            pass
    assert (first.is_running(), first.links()) == (False, None)


def test_a_winner_by_the_pooled_auc_keeps_its_place_and_weights_until_a_new_trial_beats_it(tmp_path):
    first = add_search(Workspace(tmp_path), "old")
    ledger = write_ledger(first.folder, replace(first.search, labels=[0, 1, 0, 1], folds=[0, 0, 1, 1]))
    for number, pooled, values in [(1, 0.75, [0.2, 0.1, 0.9, 0.8]), (2, 0.875, [0.9, 0.1, 0.5, 0.5])]:
        record = TrialRecord(number=number, state="complete", params={}, epochs=1, score=pooled)
        weights = {"weight": np.ones(1)} if number == 2 else None
        ledger.end_trial(record, np.column_stack([values, np.subtract(1, values)])[None], weights)
        write_json(ledger.folder / "trials" / f"{number}.json", asdict(record))  # As 0.2.0 wrote it
    ledger.tidy()
    assert [trial.score for trial in ledger.trials()] == [1, 0.75]
    assert ledger.winner().number == 2 and ledger.weights(2)
    ledger.end_trial(replace(record, number=3, score=0.8), np.zeros((1, 4, 2)), weights)
    assert ledger.winner().number == 3


def test_the_best_trial_is_named_if_only_a_worse_one_has_weights(tmp_path):
    ledger = add_search(Workspace(tmp_path), "first")
    for number, score, weights in [(1, 0.7, {"w": np.ones(1)}), (2, 0.7, None), (3, 0.8, None)]:
        assert ledger.best_without_weights(ledger.trials()) is None
        record = TrialRecord(number=number, state="complete", params={}, epochs=1, score=score)
        ledger.end_trial(record, np.ones((1, 2, 2)), weights)
    assert (ledger.winner().number, ledger.best_without_weights(ledger.trials()).number) == (1, 3)
