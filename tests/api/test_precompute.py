import threading
import time
import warnings

import pytest

from adtune.api.precompute import precomputing
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger
from tests.support.ray_nodes import wait_until


@pytest.fixture
def study(trained):
    workspace = open_workspace(trained)
    return workspace, open_ledger(workspace)


def end_trials(listener, ledger, *, ended, left):
    listener.budget_known(len(ledger.trials()) + ended + left, 60)
    for _ in range(ended):
        listener.trial_ended(ledger.winner())


def test_the_baselines_and_the_leaders_maps_are_ready_before_the_last_trial_ends(study):
    workspace, ledger = study
    maps = ledger.folder / f"relevance-{ledger.winner().number}.npz"
    assert not maps.exists()
    with precomputing(workspace, ledger, report=True) as listener:
        end_trials(listener, ledger, ended=3, left=2)
        wait_until(maps.exists)
    assert list(workspace.root.glob("baselines/*.npz"))


@pytest.mark.parametrize(("ended", "left", "runs"), [(30, 5, 0), (30, 4, 1), (30, 1, 1), (1, 0, 0)])
def test_it_begins_once_and_only_near_the_end(study, monkeypatch, ended, left, runs):
    calls = []
    monkeypatch.setattr("adtune.api.precompute.summarise", lambda *_: calls.append(1))
    with precomputing(*study, report=False) as listener:
        end_trials(listener, study[1], ended=ended, left=left)
        time.sleep(0.2)
    assert len(calls) == runs


def test_an_interruption_drops_the_later_steps_and_keeps_the_warning_filters(study, monkeypatch):
    begun, filters = threading.Event(), warnings.filters[:]

    def slow_summary(*_):
        warnings.simplefilter("ignore")
        begun.set()
        time.sleep(0.5)

    monkeypatch.setattr("adtune.api.precompute.summarise", slow_summary)
    with pytest.raises(KeyboardInterrupt), precomputing(*study, report=True) as listener:
        end_trials(listener, study[1], ended=1, left=1)
        begun.wait()
        raise KeyboardInterrupt
    assert not list(study[1].folder.glob("relevance-*"))
    assert warnings.filters == filters
