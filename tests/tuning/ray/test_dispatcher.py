"""How cores are shared out, with recorded calls in place of workers."""

from dataclasses import replace
from importlib.metadata import version
from unittest.mock import Mock

import pytest

from adtune.errors import InputError
from adtune.settings import Filter
from adtune.tasks import TASKS
from adtune.tuning.options import RunOptions
from adtune.tuning.ray.dispatcher import Dispatcher
from adtune.tuning.ray.object_store import ObjectStore
from adtune.tuning.resources import GB, Node
from adtune.tuning.run import SearchJob, inputs_of
from adtune.tuning.search.continuing import new_record
from adtune.tuning.search.controller import ATTEMPTS, Controller
from adtune.tuning.search.listeners import EpochReport
from adtune.tuning.search.messages import EpochResult, Failure, WorkerInfo
from adtune.tuning.space.syntax import parse_space
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import write_ledger

REPORT = EpochReport(epoch=1, epochs=9, score=0.5, loss=1, learning_rate=1, scan_steps=1, seconds=1)
EPOCH = EpochResult(report=REPORT, predictions=None, fold_scores=[])


@pytest.fixture
def dispatch(imported_once, tmp_path, monkeypatch, request):
    def make(trials, *, cpus=2, memory=16 * GB, embedded=True, filters=()):
        monkeypatch.setattr(
            "adtune.tuning.ray.dispatcher.live_nodes", lambda: [Node("node", cpus, 0, memory)]
        )
        space = parse_space({"depth": 2, "dropout": {"low": 0, "high": 0.5}, "trials": trials}, "ad_nc")
        job = SearchJob(cohort=load_cohort(open_workspace(imported_once)), space=space, points=[])
        record = new_record("study", job.cohort, TASKS["ad_nc"], space, metric="auc", seed=0, prune=False)
        objective, scans = inputs_of(record, job)
        store = ObjectStore(objective, scans, {}, 1)
        request.addfinalizer(store.close)
        store.open(lambda cohort: cohort)
        controller = Controller(write_ledger(tmp_path, record), space)
        return Dispatcher(controller, store, RunOptions(), embedded=embedded, filters=filters)

    return make


def report(dispatcher, key, message=None):
    """The threads that the trial's next epoch gets, or None if it has ended."""
    placement = dispatcher.placements[key]
    placement.scans.result()
    actor = placement.actor or Mock()
    worker = WorkerInfo(node="node", host="host", pid=ord(key), version=version("adtune"), has_gpu=False)
    dispatcher.receive(key, actor, message or worker, last=isinstance(message, Failure))
    return actor.run_epoch.options().remote.call_args.args[0] if key in dispatcher.placements else None


@pytest.mark.parametrize(("trials", "ahead"), [(8, True), (7, False)])
def test_a_long_search_filters_ahead_once_a_trial_is_training(dispatch, monkeypatch, trials, ahead):
    filters, expected = [Filter(), Filter(filter="box")], []
    monkeypatch.setattr(ObjectStore, "prefetch", lambda self, specs: expected.extend(specs))
    dispatcher = dispatch(trials, filters=filters)
    dispatcher.place("a")
    report(dispatcher, "a")
    assert expected == []
    for _ in range(2):
        report(dispatcher, "a", EPOCH)
    assert expected == filters * ahead


def test_a_single_trial_has_every_core(dispatch):
    dispatcher = dispatch(1, cpus=6)
    dispatcher.place("a")
    assert report(dispatcher, "a") == 6


@pytest.mark.parametrize("embedded", [True, False])
def test_the_last_trial_takes_over_the_cores_that_come_free(dispatch, embedded):
    dispatcher = dispatch(3, embedded=embedded)
    assert [bool(dispatcher.place(key)) for key in "abc"] == [True, True, False]
    assert [report(dispatcher, key) for key in "ab"] == [1, 1]
    report(dispatcher, "a", Failure("Diverged."))
    dispatcher.place("c")
    assert [report(dispatcher, "b", EPOCH), report(dispatcher, "c")] == [1, 1]
    report(dispatcher, "b", Failure("Diverged."))
    assert report(dispatcher, "c", EPOCH) == 2


def test_workers_that_die_at_their_start_stop_the_search_only_if_that_repeats(dispatch):
    dispatcher = dispatch(9, cpus=4, embedded=False)

    def lose_a_node():
        for key in "abcd":
            dispatcher.place(key)
        for key in "abcd":
            dispatcher.lose(key, RuntimeError("It died."))

    for _ in range(ATTEMPTS - 1):
        lose_a_node()
    with pytest.raises(InputError, match="Workers keep dying as they start: It died"):
        lose_a_node()
    assert dispatcher.controller.ledger.trials() == []


def test_a_lack_of_memory_is_not_blamed_on_a_trial_that_is_still_queued(dispatch):
    dispatcher = dispatch(9, embedded=False)
    running, queued = dispatcher.place("a"), dispatcher.place("b")
    queued.footprint = replace(queued.footprint, fold_bytes=GB)
    report(dispatcher, "a")
    dispatcher.lose_all(RuntimeError("The node is low on memory."))
    assert (running.trial.workers_lost, queued.trial.workers_lost) == (1, 0)


def test_a_trial_that_cannot_fit_in_memory_fails_without_trying(dispatch):
    dispatcher = dispatch(1, memory=1000)
    placement = dispatcher.place("a")
    assert report(dispatcher, "a") is None
    assert dispatcher.controller.ledger.trial(1).reason.startswith("Out of memory")
    placement.actor.begin.remote.assert_not_called()
