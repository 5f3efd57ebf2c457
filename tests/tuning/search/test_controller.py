"""The driver's rules, on a real ledger and real training, with no Ray in between."""

import os
from dataclasses import replace

import numpy as np
import pytest

from adtune.errors import InputError, RunError
from adtune.metrics import score
from adtune.tasks import TASKS
from adtune.tuning.nested import inner_records
from adtune.tuning.options import RunOptions
from adtune.tuning.ray.trial import TrialRun, reason_for
from adtune.tuning.run import SearchJob, inputs_of
from adtune.tuning.search import controller as controlling
from adtune.tuning.search.continuing import continuing, new_record
from adtune.tuning.search.controller import ATTEMPTS, FAILURE_LIMIT, Controller
from adtune.tuning.search.listeners import Listener
from adtune.tuning.search.messages import Assignment, Failure
from adtune.tuning.space.syntax import parse_space
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.files import write_json
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import Ledger, write_ledger
from tests.support.fake_worker import advance, begin, outcome

SPACE = {"depth": 2, "feature_maps": 4, "batch_size": 8, "epochs": 10, "dropout": {"low": 0, "high": 0.5}}


@pytest.fixture
def job(imported_once):
    cohort = load_cohort(open_workspace(imported_once))
    return SearchJob(
        cohort=cohort, space=parse_space(SPACE, "ad_nc"), points=[], options=RunOptions(engine="torch")
    )


@pytest.fixture
def record(job):
    return new_record("first", job.cohort, TASKS["ad_nc"], job.space, metric="auc", seed=0, prune=True)


def play(controller, value, **changes):
    trial, _ = begin(controller)
    epoch = 1
    while advance(controller, trial, outcome(epoch, value, **changes)):
        epoch += 1
    return controller.ledger.trial(trial.number)


def test_pruning_remembers_across_a_restart_and_only_the_winner_keeps_weights(tmp_path, job, record):
    controller = Controller(write_ledger(tmp_path, record), job.space)
    for value in np.linspace(0.6, 0.9, 12):
        assert play(controller, value).state == "complete"
    ledger = Ledger(tmp_path)
    poor = play(Controller(ledger, job.space), 0.1)
    assert (poor.number, poor.state) == (13, "pruned")
    assert ledger.predictions(13).shape == (poor.epochs, 24, 2)
    assert [path.name for path in tmp_path.glob("*/*.safetensors")] == ["12.safetensors"]
    assert ledger.weights(12)["weights"].tolist() == [[0, 3], [1, 4], [2, 5]]

    assert play(Controller(ledger, job.space), 0.1, interruptible=False).state == "complete"
    unpruned = write_ledger(tmp_path, replace(record, prune=False))
    assert play(Controller(unpruned, job.space), 0.1).state == "complete"


@pytest.mark.parametrize(
    ("memory", "rest"),
    [(None, [3]), (1, [(fold, epoch) for fold in (3, 4, 5) for epoch in (1, 2, 3)] + [1, 2, 3])],
    ids=["together", "sequential"],
)
def test_an_interrupted_trial_continues_to_the_same_result(tmp_path, job, record, monkeypatch, memory, rest):
    monkeypatch.setattr(controlling, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(controlling, "_CHECKPOINT_COST", np.inf)
    objective, scans = inputs_of(record, job)
    volumes = np.stack([scans.read(index) for index in range(scans.count)])

    class Epochs(Listener, list):
        def epoch_ended(self, number, report):
            self.append(report.epoch)

        def fold_progressed(self, number, report):
            self.append((report.fold, report.epoch))

    def train(folder, until=()):
        epochs = Epochs()
        controller = Controller(write_ledger(folder, record), job.space, [epochs])
        trial, snapshot = begin(controller)
        assignment = Assignment(objective=objective, options=job.options, memory=memory)
        run = TrialRun(
            trial.params | {"epochs": 3}, assignment, objective.fold_data(volumes, "none"), snapshot=snapshot
        )
        while advance(controller, trial, run.advance(), run.trainer) and epochs[-1] not in until:
            pass
        run.trainer.close()
        return epochs

    train(tmp_path / "whole")
    train(tmp_path / "cut", until=[2, (3, 1)])
    assert train(tmp_path / "cut") == rest
    whole, cut = Ledger(tmp_path / "whole"), Ledger(tmp_path / "cut")
    assert cut.trial(1).losses == whole.trial(1).losses
    np.testing.assert_array_equal(cut.predictions(1), whole.predictions(1))
    np.testing.assert_equal(cut.weights(1), whole.weights(1))
    assert cut.trial(1).score == score("auc", objective.labels, cut.predictions(1)[-1], objective.folds)
    assert not list((cut.folder / "unfinished").iterdir())


def test_a_trial_whose_workers_keep_dying_fails_alone(tmp_path, job, record):
    controller = Controller(write_ledger(tmp_path, replace(record, trials=2)), job.space)
    for _ in range(ATTEMPTS):
        trial, _ = begin(controller)
        assert trial.number == 1
        advance(controller, trial, outcome(1, 0.5))
        controller.lose(trial, "Killed.")
    play(controller, 0.7)
    failed, complete = controller.ledger.trials()
    assert (failed.state, failed.epochs, failed.score, complete.state) == ("failed", 1, None, "complete")
    assert "Killed." in failed.reason
    assert controller.next_trial() is None


def test_a_search_whose_trials_all_fail_stops_early_with_the_reason(tmp_path, job, record):
    controller = Controller(write_ledger(tmp_path, record), job.space)
    with pytest.raises(RunError, match=r"(?s)Every trial has failed.*trial 1: Out of memory"):
        while True:
            advance(controller, begin(controller)[0], Failure(reason_for(MemoryError())))
    assert len(controller.ledger.trials()) == FAILURE_LIMIT


def test_failures_do_not_stop_a_search_that_has_a_result(tmp_path, job, record):
    controller = Controller(write_ledger(tmp_path, record), job.space)
    play(controller, 0.7)
    for _ in range(2 * FAILURE_LIMIT):
        advance(controller, begin(controller)[0], Failure("Diverged."))
    assert controller.next_trial().number == 2 * FAILURE_LIMIT + 2


def test_quick_failures_wait_for_a_trial_that_is_still_running(tmp_path, job, record):
    controller = Controller(write_ledger(tmp_path, record), job.space)
    healthy, _ = begin(controller)
    for _ in range(FAILURE_LIMIT):
        advance(controller, begin(controller)[0], Failure("Diverged."))
    assert controller.next_trial() is None
    for epoch in range(1, 11):
        advance(controller, healthy, outcome(epoch, 0.7))
    assert controller.ledger.winner().number == healthy.number
    assert controller.next_trial().number == FAILURE_LIMIT + 2


def test_the_search_stops_once_the_trial_that_it_waited_for_has_failed_too(tmp_path, job, record):
    controller = Controller(write_ledger(tmp_path, record), job.space)
    slow, _ = begin(controller)
    for _ in range(FAILURE_LIMIT):
        advance(controller, begin(controller)[0], Failure("Diverged."))
    with pytest.raises(RunError, match=r"Every trial has failed \(6 so far"):
        advance(controller, slow, Failure("Diverged."))


def test_no_trial_is_pruned_in_favour_of_trials_that_failed(tmp_path, job, record):
    controller = Controller(write_ledger(tmp_path, record), job.space)
    for _ in range(4):
        trial, _ = begin(controller)
        advance(controller, trial, outcome(1, 0.9))
        advance(controller, trial, Failure("Diverged."))
    assert play(controller, 0.6).state == "complete"


def test_a_tested_trial_keeps_its_weights_when_another_takes_the_lead(tmp_path, job, record):
    ledger = write_ledger(tmp_path, record)
    controller = Controller(ledger, job.space)
    for value, file in ((0.6, ledger.final_test_file(1)), (0.7, ledger.external_test_file(2, "other"))):
        write_json(file, {"trial": play(controller, value).number})
    play(controller, 0.8)
    play(controller, 0.9)
    ledger.tidy()
    assert sorted(path.stem for path in tmp_path.glob("*/*.safetensors")) == ["1", "2", "4"]


def test_a_damaged_checkpoint_starts_its_trial_again(tmp_path, job, record):
    ledger = write_ledger(tmp_path, record)
    params = Controller(ledger, job.space).next_trial().params
    (tmp_path / "unfinished" / "1.safetensors").write_bytes(b"cut short")
    trial, snapshot = begin(Controller(ledger, job.space))
    assert (trial.params, snapshot) == (params, None)


@pytest.mark.parametrize("writes", range(3))
def test_a_disk_that_fills_at_any_write_leaves_the_ledger_whole(tmp_path, job, record, monkeypatch, writes):
    controller = Controller(write_ledger(tmp_path, record), job.space)
    play(controller, 0.6)
    interrupted = controller.next_trial().params
    allowed = iter(range(writes))

    def sync(handle):
        if next(allowed, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", sync)
        play(controller, 0.9)
    with continuing(tmp_path, record, trials=None) as ledger:
        assert [path.name for path in tmp_path.glob("*/*.safetensors")] == ["1.safetensors"]
        assert play(Controller(ledger, job.space), 0.9).params == interrupted
        assert ledger.winner().number == 2


def test_other_settings_under_a_used_name_are_refused_with_the_differences(tmp_path, job, record):
    with continuing(tmp_path, record, trials=3):
        pass
    other = replace(record, id="other", seed=1, definition=record.definition | {"depth": [2, 3]})
    message = r"seed: was 0, now 1\n  depth: was 2, now \[2, 3\]"
    with pytest.raises(InputError, match=message), continuing(tmp_path, other, trials=3):
        pass
    assert Ledger(tmp_path).search.id == record.id


def test_the_budget_is_kept_unless_another_or_a_time_is_given(tmp_path, record):
    budgets = []
    for options in ({"trials": 3}, {"trials": None}, {"trials": 9}, {"trials": None, "timed": True}):
        with continuing(tmp_path, record, **options) as ledger:
            budgets.append(ledger.search.trials)
    assert budgets == [3, 3, 9, None]


def test_a_budget_is_never_below_the_trials_that_have_ended(tmp_path, job, record):
    """Else --nested would stand for a smaller search than the one that chose the winner."""
    controller = Controller(write_ledger(tmp_path, record), job.space)
    play(controller, 0.6)
    play(controller, 0.7)
    with continuing(tmp_path, record, trials=1) as ledger:
        assert ledger.search.trials == 2


def test_a_task_with_an_absent_class_is_refused(job):
    cohort = replace(job.cohort, scans=tuple(scan for scan in job.cohort.scans if scan.diagnosis != "MCI"))
    with pytest.raises(InputError, match="no MCI subject"):
        new_record("first", cohort, TASKS["ad_mci_nc"], job.space, metric="auc", seed=0, prune=True)


def test_an_inner_search_reaches_no_scan_of_its_outer_fold(job, record):
    for fold, inner in enumerate(inner_records(record, job)):
        others = {subject for subject, own in zip(record.subjects, record.folds, strict=True) if own != fold}
        assert set(inner.subjects) == others
        assert inputs_of(inner, job)[1].count == len(others)
        assert set(inner.folds) == set(range(5))
