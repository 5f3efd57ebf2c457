"""Searches through the Python API, on one real embedded Ray that the module shares."""

import json
import os
import threading
import warnings
from dataclasses import asdict

import numpy as np
import optuna
import psutil
import pytest
import ray
from optuna.visualization.matplotlib import plot_slice
from ray import tune
from ray.tune.logger import TBXLoggerCallback
from ray.util.state import list_tasks
from tensorboardX.proto.event_pb2 import Event

import adtune
from adtune.api.search import sharing_ray
from adtune.errors import InputError, RunError
from adtune.metrics import score
from adtune.tuning.options import RunOptions
from adtune.tuning.ray.actor import TrialActor
from adtune.tuning.ray.shared_runtime import current_runtime
from adtune.tuning.search import controller
from adtune.tuning.search.listeners import Listener
from adtune.tuning.search.pruning import Curve, should_prune
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import Ledger, open_ledger
from tests.support.ray_nodes import wait_until

SMALL = {"depth": 2, "feature_maps": 4, "batch_size": 8, "epochs": 3, "dense": "none"}


@pytest.fixture(scope="module", autouse=True)
def one_ray():
    with sharing_ray():
        current_runtime(RunOptions(cpus=2, gpus=0), 0)
        yield


@pytest.fixture
def search(imported, tmp_path):
    def run(space=None, task="ad_nc", **options):
        path = tmp_path / "space.yaml"
        path.write_text(json.dumps(SMALL | (space or {})))
        quiet = {"prune": False, "cpus": 1, "gpus": 0, "tracking_uri": "none", "report": False}
        return adtune.search(task, space=path, workspace=imported, **quiet | options)

    return run


def ledger_of(workspace, name=None):
    return open_ledger(open_workspace(workspace), name)


def test_corrupting_the_test_scans_or_reordering_the_trials_changes_no_result(search, imported):
    space = {"filter": ["none", "box"], "augmentation": "zoom", "dropout": 0.2}
    first = search(space, name="first")

    cohort = load_cohort(open_workspace(imported))
    sealed = [scan for scan in cohort.scans if scan.split == "test"]
    assert sealed
    for scan in sealed:
        cohort.path(scan).write_bytes(b"not a scan")
    for fitted in (imported / "baselines").iterdir():
        fitted.unlink()
    second = search(space | {"filter": ["box", "none"]}, name="second")

    for one, other in zip(first.trials, reversed(second.trials), strict=True):
        assert (one.params, one.scores, one.losses) == (other.params, other.scores, other.losses)
        np.testing.assert_array_equal(
            ledger_of(imported, "first").predictions(one.number),
            ledger_of(imported, "second").predictions(other.number),
        )
    assert [each.scores for each in first.baselines] == [each.scores for each in second.baselines] != []


def test_a_mixed_space_in_which_one_trial_diverges(search, imported, tmp_path):
    import timm
    from safetensors.torch import save_file

    weights = tmp_path / "backbone.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), weights)
    diverging = {"sgd": {"learning_rate": 1000, "weight_decay": 1, "batch_size": 1}}
    models = [
        {"cnn3d": {"optimiser": ["adam", diverging]}},
        {"cnn2d": {"slice_step": 4}},
        {"transfer": {"backbone": "test_resnet", "weights": str(weights), "slice_step": 7}},
    ]
    found = search({"model": models}, task="ad_mci_nc")

    assert [trial.state for trial in found.trials] == ["complete", "failed", "complete", "complete"]
    assert "diverged" in found.trials[1].reason
    assert [np.sum(trial.slice_confusion or 0) for trial in found.trials] == [0, 0, 36 * 4, 36 * 2]
    assert found.corrected.low <= found.corrected.balanced_accuracy <= found.corrected.high
    assert asdict(adtune.status(workspace=imported)) == asdict(found)
    assert search({"model": models}, task="ad_mci_nc").trials == found.trials


def test_killed_workers_cost_no_epoch_and_then_time_ends_the_search(search, monkeypatch):
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import OutOfMemoryError

    monkeypatch.setattr(controller, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(controller, "_CHECKPOINT_COST", np.inf)
    failed = RayActorManager._actor_task_failed

    def for_memory(manager, tracked_actor_task, exception):
        """Tune does not expect the error that Ray gives for a worker it killed to free memory."""
        failed(manager, tracked_actor_task, OutOfMemoryError("The node is low on memory."))

    class Killer(Listener, list):
        def epoch_ended(self, number, report):
            self.append(report.epoch)
            if self == [1, 2, 2, 3]:
                monkeypatch.setattr(RayActorManager, "_actor_task_failed", for_memory)
            if self in ([1, 2], [1, 2, 2, 3]):
                for child in psutil.Process().children(recursive=True):
                    if child.name().startswith("ray::TrialActor"):
                        child.kill()

    epochs = Killer()
    found = search({"dropout": {"low": 0, "high": 0.5}}, time=0.01, listeners=[epochs])
    assert epochs == [1, 2, 2, 3, 3]  # One died before it could hand over a checkpoint, and one its weights.
    assert [(trial.state, len(trial.scores)) for trial in found.trials] == [("complete", 3)]
    assert found.asked is None


def test_an_unforeseen_error_fails_one_trial_and_a_full_disk_is_named(search, imported, monkeypatch):
    def sync(handle):
        raise OSError(28, "No space left on device")

    class Saboteur(Listener):
        def search_started(self, ledger, links):
            history = {f"history.{name}": np.zeros(1) for name in ("losses", "seconds")}
            history["history.predictions"] = np.zeros((1, len(ledger.search.subjects), 2))
            ledger.save_checkpoint(1, history)  # It lacks the networks.

        def trial_ended(self, record):
            if record.number == 2:
                monkeypatch.setattr(os, "fsync", sync)

    with pytest.raises(RunError, match="The disk is full"):
        search({"dropout": [0, 0.25, 0.5]}, listeners=[Saboteur()])
    failed, complete = adtune.status(workspace=imported).trials
    assert (failed.state, complete.state) == ("failed", "complete")
    assert failed.reason.startswith("KeyError")


def test_workers_that_cannot_load_the_drivers_code_stop_the_search_and_fail_no_trial(
    search, imported, monkeypatch
):
    def newer(self):
        """A method that the workers' release lacks."""

    newer.__module__, newer.__qualname__ = TrialActor.__module__, "TrialActor.newer"
    monkeypatch.setattr(TrialActor, "newer", newer, raising=False)
    with pytest.raises(InputError, match=r"(?s)Workers keep dying.*Every node needs adtune"):
        search()
    assert not (imported / "searches" / "ad_nc").exists()


def test_a_search_keeps_the_shipped_space_that_it_began_with(imported, tmp_path, monkeypatch, caplog):
    shipped = tmp_path / "shipped.yaml"
    monkeypatch.setattr("adtune.tuning.space.files.shipped_spaces", lambda: {"default": shipped})
    options = {"workspace": imported, "cpus": 1, "gpus": 0, "tracking_uri": "none", "report": False}
    shipped.write_text(json.dumps(SMALL | {"dropout": [0, 0.1]}))
    adtune.search("ad_nc", trials=1, set={"epochs": 1}, **options)

    shipped.write_text(json.dumps(SMALL | {"dropout": [0.4, 0.5]}))
    caplog.set_level("INFO", "adtune")
    found = adtune.search("ad_nc", trials=2, **options)
    assert "epochs: was 1, now 3" in caplog.text
    assert sorted(trial.params["dropout"] for trial in found.trials) == [0, 0.1]
    with pytest.raises(InputError, match="epochs: was 1, now 2"):
        adtune.search("ad_nc", trials=2, set={"epochs": 2}, **options)


def test_gpus_that_are_not_there_are_refused_and_leave_the_name_free(search, imported):
    with pytest.raises(InputError, match="A trial needs 1 CPU and 1 GPU"):
        search(gpus=None, gpus_per_trial=1)
    assert not (imported / "searches" / "ad_nc").exists()


def test_nested_scores_come_from_searches_that_never_saw_the_subject(search, imported):
    found = search({"normalisation": "image", "learning_rate": 0.01}, nested=True)
    ledger = ledger_of(imported)
    inner = [Ledger(ledger.folder / "nested" / str(fold + 1)) for fold in range(5)]
    for subject, fold in zip(ledger.search.subjects, ledger.search.folds, strict=True):
        assert [subject in each.search.subjects for each in inner] == [each != fold for each in range(5)]
    assert found.nested.auc.value == score(
        "auc", np.array(ledger.search.labels), ledger.nested_predictions(), np.array(ledger.search.folds)
    )
    assert found.nested.auc.value > 0.8


class Recorder(tune.Callback):
    def __init__(self):
        self.results, self.ends, self.running, self.most_running = {}, {}, set(), 0
        self.lock = threading.Lock()  # It cannot be pickled, and need not be.

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.results.setdefault(str(trial), []).append(result)
        self.running.add(trial)
        self.most_running = max(self.most_running, len(self.running))

    def on_trial_complete(self, iteration, trials, trial, **info):
        self.running.discard(trial)
        self.ends[str(trial)] = "ended", trial.config

    def on_trial_error(self, iteration, trials, trial, **info):
        self.ends[str(trial)] = "failed", trial.config


def test_tune_sees_each_trials_settings_and_epochs_and_tensorboard_gets_them(search, imported):
    diverging = {"sgd": {"learning_rate": 1000, "weight_decay": 1, "batch_size": 1}}
    seen = Recorder()
    found = search(
        {"optimiser": [{"adam": {"dropout": [0, 0.2]}}, diverging]}, callbacks=[seen, TBXLoggerCallback()]
    )

    assert [trial.state for trial in found.trials] == ["complete", "complete", "failed"]
    for trial in found.trials:
        name = f"ad_nc trial {trial.number}"
        assert seen.ends.pop(name) == ("failed" if trial.state == "failed" else "ended", trial.params)
        assert [(each["training_iteration"], each["auc"]) for each in seen.results.get(name, [])] == list(
            enumerate(trial.scores, 1)
        )
    assert seen.ends == {}
    [events] = (imported / "searches/ad_nc/tune/trial-2").glob("events.out.tfevents*")
    logged = [
        value.simple_value
        for event in tensorboard_events(events)
        for value in event.summary.value
        if value.tag == "ray/tune/auc"
    ]
    assert logged[:3] == pytest.approx(found.trials[1].scores)


def tensorboard_events(file):
    """Each record has its length, a checksum, the event and another checksum."""
    content = file.read_bytes()
    while content:
        length = int.from_bytes(content[:8], "little")
        yield Event.FromString(content[12 : 12 + length])
        content = content[16 + length :]


def test_an_error_in_a_users_callback_stops_the_search_and_loses_no_trial(search, imported):
    class Faulty(tune.Callback):
        def on_trial_complete(self, **info):
            raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine"):
        search({"dropout": [0, 0.1], "epochs": 1}, callbacks=[Faulty()])
    assert [trial.state for trial in adtune.status(workspace=imported).trials] == ["complete"]


def test_concurrent_trials_are_pruned_by_the_curves_that_had_been_reported(search):
    class Order(Listener, list):
        def epoch_ended(self, number, report):
            self.append((number, report.score))

    order, seen = Order(), Recorder()
    space = {"epochs": 8, "learning_rate": {"low": 1e-6, "high": 0.01, "log": True}}
    found = search(space, trials=24, prune=True, cpus=2, listeners=[order], callbacks=[seen])

    assert seen.most_running == 2
    curves, pruned_after = {}, {}
    for number, value in order:
        assert number not in pruned_after
        curve = curves.setdefault(number, Curve([], 8))
        curve.scores.append(value)
        if should_prune(curve, [other for other in curves.values() if other is not curve]):
            pruned_after[number] = len(curve.scores)
    assert (
        {trial.number: trial.epochs for trial in found.trials if trial.state == "pruned"}
        == pruned_after
        != {}
    )
    assert all(seen.results[f"ad_nc trial {number}"][-1]["done"] for number in pruned_after)


def test_on_a_busy_cluster_a_trial_that_has_waited_long_gets_the_next_worker(search, monkeypatch):
    monkeypatch.setattr("adtune.tuning.ray.plugins._LONGEST_WAIT", 0)
    someone_elses = ray.util.placement_group([{"CPU": 1}])
    ray.get(someone_elses.ready())
    try:
        found = search({"dropout": {"low": 0, "high": 0.5}, "epochs": 1}, trials=6, cpus=2)
    finally:
        ray.util.remove_placement_group(someone_elses)
    assert [trial.number for trial in sorted(found.trials, key=lambda trial: trial.started)][2:] == [
        3,
        4,
        5,
        6,
    ]


def test_rays_dashboard_names_the_trial_that_is_training(search):
    [trial] = search({"epochs": 2}, name="watched").trials

    def named_tasks():
        wanted = [("name", "=", "TrialActor(watched trial 1)"), ("state", "=", "FINISHED")]
        return list_tasks(ray.get_runtime_context().gcs_address, filters=wanted, detail=True)

    wait_until(lambda: len(named_tasks()) == 2, 60)
    assert sum(task.end_time_ms - task.start_time_ms + 1 for task in named_tasks()) >= 1000 * trial.seconds


def test_the_users_sampler_proposes_and_the_result_is_an_optuna_study(search, imported):
    space = {"dropout": {"low": 0, "high": 0.5}, "epochs": 2}
    found = search(space, trials=3, sampler=optuna.samplers.GridSampler({"dropout": [0.11, 0.22, 0.33]}))
    assert sorted(trial.params["dropout"] for trial in found.trials) == [0.11, 0.22, 0.33]

    study = adtune.status(workspace=imported).study
    assert [(each.user_attrs["trial"], each.params, each.intermediate_values) for each in study.trials] == [
        (each.number, {"dropout": each.params["dropout"]}, dict(enumerate(each.scores, 1)))
        for each in found.trials
    ]
    assert study.best_value == max(trial.score for trial in found.trials)
    with warnings.catch_warnings(action="ignore"):
        assert plot_slice(study).get_xlabel() == "dropout"
    assert "GridSampler" in adtune.report(workspace=imported).path.read_text("utf-8")
    with pytest.raises(InputError, match="sampler: was GridSampler, now the default"):
        search(space, trials=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "ad-nc"}, "Did you mean 'ad_nc'"),
        ({"task": "NC_vs_MCI"}, "Did you mean 'mci_nc'"),
        ({"task": "ad"}, "Choose from: ad_nc, ad_mci"),
        ({"metric": "aucc"}, "Did you mean 'auc'"),
        ({"trials": 0}, "'trials' must be"),
        ({"seed": -1}, "'seed' must be"),
        ({"time": "90"}, "with its unit"),
        ({"engine": "fast"}, "'engine' cannot be"),
        ({"sampler": "random"}, "must be an Optuna sampler"),
        ({"callbacks": [print]}, "must be a list of Ray Tune callbacks"),
        ({"name": "../up"}, "cannot be named"),
        ({"set": {"depth": 6}}, "depth of at most 3"),
        ({"set": {"dropuot": 0}}, "--set: Unknown key 'dropuot'"),
        ({"set": {"model": "transfer", "weights": "absent.pth"}}, "could not be read from the file"),
    ],
)
def test_bad_options_are_refused_before_anything_is_kept(search, imported, options, message):
    with pytest.raises(InputError, match=message):
        search(**options)
    assert not list(imported.glob("searches/*"))
