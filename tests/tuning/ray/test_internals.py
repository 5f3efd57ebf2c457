"""What adtune relies on in Ray's private names. If one fails, mend internals.py for the new Ray.

The rest of the contract needs a running Ray: tests/cli/test_search.py traces a private one's connections,
and joins a cluster, and tests/api/test_search.py kills workers.
"""

import inspect
from pathlib import Path

import pytest
import ray
from ray._private import ray_constants, services, worker
from ray._raylet import AuthenticationTokenLoader
from ray.tune.experiment import Trial

from adtune.tuning.ray import internals


def test_the_nodes_address_is_loopback_inside_the_block_and_the_setting_is_put_back():
    before = ray_constants.ENABLE_RAY_CLUSTER
    with internals.loopback_only():
        assert services.get_node_ip_address() == "127.0.0.1"
    assert before == ray_constants.ENABLE_RAY_CLUSTER


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (worker._maybe_modify_runtime_env, "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV"),
        (ray.init, "RAY_JOB_CONFIG_JSON_ENV_VAR"),
        (worker.listen_error_messages, "print_to_stdstream("),
        (ray.init, '"_temp_dir"'),
        (ray.init, '"_system_config"'),
    ],
)
def test_ray_still_reads_what_we_set(function, name):
    assert name in inspect.getsource(function)


def test_rays_messages_go_to_the_log(capsys, caplog):
    caplog.set_level("DEBUG", "adtune")
    with internals.messages_to_log():
        worker.print_to_stdstream({"lines": ["A worker died."]}, ignore_prefix=False)
    assert (capsys.readouterr().out, caplog.messages) == ("", ["A worker died."])


def test_each_system_setting_exists(tmp_path):
    binary = (Path(ray.__file__).parent / "core/src/ray/gcs/gcs_server").read_bytes()
    for name in internals.private_start_options(tmp_path)["_system_config"]:
        assert name.encode() in binary


def test_a_token_is_read_again_once_it_is_forgotten(monkeypatch):
    loader = AuthenticationTokenLoader.instance()
    monkeypatch.setenv("RAY_AUTH_TOKEN", "first")
    internals.forget_token()
    assert loader.has_token(ignore_auth_mode=True)
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    monkeypatch.setenv("HOME", "/nonexistent")
    assert loader.has_token(ignore_auth_mode=True)
    internals.forget_token()
    assert not loader.has_token(ignore_auth_mode=True)
    internals.forget_token()


@pytest.mark.parametrize(("visible", "count"), [("2,3", 2), ("", 0), (None, 4)])
def test_only_visible_gpus_are_counted(monkeypatch, visible, count):
    manager = internals.get_accelerator_manager_for_resource("GPU")
    monkeypatch.setattr(manager, "get_current_node_num_accelerators", lambda: 4)
    monkeypatch.delenv(manager.get_visible_accelerator_ids_env_var(), raising=False)
    if visible is not None:
        monkeypatch.setenv(manager.get_visible_accelerator_ids_env_var(), visible)
    assert internals.visible_gpus() == count


def test_a_trials_actor_and_its_latest_error_can_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(Trial, "local_path", str(tmp_path))
    trial = Trial("trainable", stub=True)
    assert internals.actor_of(trial) is None
    for text in ("The first.", "The second."):
        trial.handle_error(ValueError(text))
    assert str(internals.error_of(trial)).strip() == "The second."
    trial.handle_error(ray.exceptions.ActorDiedError())
    assert isinstance(internals.error_of(trial), ray.exceptions.ActorDiedError)
