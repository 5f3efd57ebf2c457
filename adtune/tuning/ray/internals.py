"""Every private name of Ray's that adtune uses. tests/tuning/ray/test_internals.py holds Ray to them."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, worker
from ray._private.accelerators import get_accelerator_manager_for_resource
from ray._private.authentication import authentication_token_setup
from ray._raylet import AuthenticationTokenLoader, GcsClient  # type: ignore[attr-defined]

_SYSTEM_CONFIG = {
    "object_spilling_threshold": 1.0,
    "max_io_workers": 1,
    "prestart_worker_first_driver": False,  # Tune's actors have their own environment, and cannot use them.
    "gcs_rpc_server_reconnect_timeout_s": 10,  # Slurm's SIGTERM ends Ray too: do not wait a minute for it.
}

log = logging.getLogger(__name__)


@contextmanager
def _setting(owner: object, name: str, value: object) -> Iterator[None]:
    former = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, former)


def loopback_only() -> AbstractContextManager[None]:
    """Ray reads the variable for this only as it is imported, which the caller may have done already."""
    return _setting(ray_constants, "ENABLE_RAY_CLUSTER", False)


def without_uploads() -> AbstractContextManager[None]:
    """Under ``uv run``, Ray would upload the working directory, scans and all."""
    return _setting(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


def messages_to_log() -> AbstractContextManager[None]:
    """Ray prints pages about a dead worker on standard output, where --json goes."""

    def to_log(data: Mapping[str, list[str]], ignore_prefix: bool) -> None:
        log.debug("\n".join(data["lines"]))

    return _setting(worker, "print_to_stdstream", to_log)


def forget_token() -> None:
    """A process keeps the first token that it has read."""
    AuthenticationTokenLoader.instance().reset_cache()


def private_start_options(scratch: Path) -> dict[str, Any]:
    return {"_temp_dir": os.fspath(scratch), "_system_config": dict(_SYSTEM_CONFIG)}


def dashboard_address() -> str | None:
    return worker.get_dashboard_url()


def visible_gpus() -> int:
    manager: Any = get_accelerator_manager_for_resource("GPU")
    present = manager.get_current_node_num_accelerators()
    visible = manager.get_current_process_visible_accelerator_ids()
    return present if visible is None else min(present, len(visible))


def is_on_a_node(address: str, timeout: float) -> bool:
    """Whether this machine is a node of the cluster. Elsewhere, ``ray.init`` aborts the process."""
    if use_token := getattr(authentication_token_setup, "maybe_enable_token_auth_if_token_available", None):
        use_token(warn_if_disabled=False)  # Ray 2.60 would send none before ray.init.
    nodes = GcsClient(address=address).get_all_node_info(timeout=timeout).values()
    return any(Path(node.raylet_socket_name).exists() for node in nodes)


def actor_of(trial: Any) -> Any:
    """The actor that runs a Tune trial."""
    return trial.temporary_state.ray_actor


def error_of(trial: Any) -> BaseException:
    """Tune tells callbacks that a trial failed, and leaves the cause in files that it has just written."""
    if trial.pickled_error_file is not None:
        return ray.cloudpickle.loads(Path(trial.pickled_error_file).read_bytes())
    latest = Path(trial.error_file).read_text("utf-8").rpartition("Failure # ")[2]
    return RuntimeError(latest.partition("\n")[2])
