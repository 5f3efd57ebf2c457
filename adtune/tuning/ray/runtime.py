"""Starting a Ray that stays on this machine, or joining a cluster."""

import logging
import os
import re
import secrets
import signal
import site
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import joblib
import psutil

from adtune.gc_control import collection_paused
from adtune.tuning.ray.joining import join, links_to, users_token
from adtune.tuning.ray.process import ending_descendants, environment, kill, scratch_folder
from adtune.tuning.resources import GB, Compute, Node
from adtune.workspace.searches.records import Links

USER_HOME = "ADTUNE_USER_HOME"

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_SYSTEM_CONFIG = {
    "object_spilling_threshold": 1.0,
    "max_io_workers": 1,
    "prestart_worker_first_driver": False,  # Tune's actors have their own environment, and cannot use them.
    "gcs_rpc_server_reconnect_timeout_s": 10,  # Slurm's SIGTERM ends Ray too: do not wait a minute for it.
}
_WATCHERS = re.compile(r"(dashboard|monitor)\.py ")
_LEAST_STORE_BYTES = int(1.1 * GB)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runtime:
    links: Links
    scratch: Path
    embedded: bool  # The search has the one node to itself.


@dataclass
class _Keeper:
    stack: ExitStack
    runtime: Runtime | None = None


_keepers: list[_Keeper] = []


@contextmanager
def sharing_ray() -> Iterator[None]:
    """The first search inside this block starts or joins Ray, and the later ones use it too."""
    if _keepers:
        yield
        return
    with ExitStack() as stack:
        _keepers.append(_Keeper(stack))
        stack.callback(_keepers.clear)
        yield


def current_runtime(compute: Compute, cohort_bytes: int) -> Runtime:
    """Only inside ``sharing_ray``."""
    [keeper] = _keepers
    if keeper.runtime is None:
        with ExitStack() as attempt:
            keeper.runtime = _open(attempt, compute, cohort_bytes)
            keeper.stack.push(attempt.pop_all())
    return keeper.runtime


def live_nodes() -> list[Node]:
    import ray

    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    return [
        Node(
            name,
            int(has.get("CPU", 0)),
            int(has.get("GPU", 0)),
            int(has.get("memory", 0) + has.get("object_store_memory", 0)),
        )
        for name, has in nodes.items()
    ]


def _open(stack: ExitStack, compute: Compute, cohort_bytes: int) -> Runtime:
    import ray
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    scratch = stack.enter_context(scratch_folder())
    if ray.is_initialized():  # The caller's own, which is theirs to end.
        return Runtime(links_to(ray._private.worker.get_dashboard_url(), users_token()), scratch, False)

    if threading.current_thread() is threading.main_thread():  # Ray replaces the handler for good.
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    stack.enter_context(environment(_QUIET))
    stack.callback(AuthenticationTokenLoader.instance().reset_cache)
    AuthenticationTokenLoader.instance().reset_cache()
    # Under `uv run`, Ray would upload the working directory, scans and all.
    stack.enter_context(patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
    # Ray prints pages about a dead worker on standard output, where --json goes. We report it ourselves.
    stack.enter_context(patch("ray._private.worker.print_to_stdstream", _log_ray_message))
    in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    if address := compute.address or (in_job and os.environ.get("RAY_ADDRESS", "auto")):
        stack.callback(_shut_down, scratch)
        return Runtime(join(address), scratch, False)

    # This is the one way to have Ray listen on loopback alone. It is read from the variable at import.
    stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    token = scratch / "token"
    token.write_text(secrets.token_hex(32))
    own = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": None,
        "RAY_AUTH_TOKEN_PATH": str(token),
    }
    stack.enter_context(environment(own))
    stack.callback(_shut_down, scratch)
    return Runtime(links_to(_start(scratch, compute, cohort_bytes), token), scratch, True)


def _shut_down(scratch: Path) -> None:
    """Ray ends its own children, and leaves theirs to notice. Meanwhile they would write to the folder."""
    import ray

    rays: list[psutil.Process] = []
    watchers: list[psutil.Process] = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            command = " ".join(child.cmdline())
            if f"{scratch}/session" in command:
                (watchers if _WATCHERS.search(command) else rays).append(child)
    # The dashboard and the monitors hold nothing, and asked to stop they would take a second or more.
    with ending_descendants(watchers):
        kill(watchers)
    # Ray ends this process if another thread's garbage collection frees one of its handles meanwhile.
    with collection_paused(), ending_descendants(rays):
        ray.shutdown(wait_for_processes=True)


def _log_ray_message(data: Mapping[str, list[str]], ignore_prefix: bool) -> None:
    log.debug("\n".join(data["lines"]))


def local_cpus(compute: Compute) -> int:
    present = joblib.cpu_count()  # It heeds a container's quota and Slurm's affinity mask.
    return min(compute.cpus or present, present)


def local_gpus(compute: Compute) -> int | None:
    """None leaves Ray all that it finds. Given more than ``--gpus``, it would stray onto them."""
    from ray._private.accelerators import get_accelerator_manager_for_resource

    if not compute.gpus:
        return compute.gpus
    manager: Any = get_accelerator_manager_for_resource("GPU")
    present = manager.get_current_node_num_accelerators()
    visible = manager.get_current_process_visible_accelerator_ids()
    return min(compute.gpus, present, present if visible is None else len(visible))


def _start(scratch: Path, compute: Compute, cohort_bytes: int) -> str | None:
    import ray

    cpus = local_cpus(compute)
    # The store is the cache of filtered cohorts. What does not fit waits on disk in the scratch folder.
    store = max(_LEAST_STORE_BYTES, 1.1 * cohort_bytes * cpus)
    # Unless this file is in HOME, Ray's dashboard asks the cloud metadata addresses where it is running.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    private = {"HOME": str(scratch), USER_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
    with environment(private):
        context = ray.init(
            address="local",
            num_cpus=cpus,
            num_gpus=local_gpus(compute),
            resources={"TPU": 0},  # Counting them asks a metadata address too.
            object_store_memory=int(min(store, 0.3 * psutil.virtual_memory().total)),
            dashboard_host="127.0.0.1",
            logging_level=logging.CRITICAL,
            log_to_driver=False,
            _temp_dir=str(scratch),
            _system_config=_SYSTEM_CONFIG,
        )
    return context.dashboard_url
