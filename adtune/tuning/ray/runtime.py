"""Starting a Ray that stays on this machine, or joining a cluster."""

import logging
import os
import re
import secrets
import signal
import site
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import ray

from adtune.gc_control import collection_paused
from adtune.tuning.options import RunOptions
from adtune.tuning.ray import internals
from adtune.tuning.ray.cluster import join, links_to, users_token
from adtune.tuning.ray.process import ending_descendants, environment, kill, scratch_folder
from adtune.tuning.resources import GB, Node
from adtune.workspace.searches.records import Links

USER_HOME = "ADTUNE_USER_HOME"

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_WATCHERS = re.compile(r"(dashboard|monitor)\.py ")
_LEAST_STORE_BYTES = int(1.1 * GB)


@dataclass(frozen=True)
class Runtime:
    links: Links
    scratch: Path
    embedded: bool  # The search has the one node to itself.

    def put(self, value: object) -> object:
        return ray.put(value)


def live_nodes() -> list[Node]:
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


def open_runtime(stack: ExitStack, options: RunOptions, cohort_bytes: int) -> Runtime:
    """Closing ``stack`` ends what was started, and puts back every setting."""
    scratch = stack.enter_context(scratch_folder())
    if ray.is_initialized():  # The caller's own, which is theirs to end.
        return Runtime(links_to(internals.dashboard_address(), users_token()), scratch, False)

    # Ray changes its logger's level, the handler of SIGTERM and some variables for good.
    stack.callback((logger := logging.getLogger("ray")).setLevel, logger.level)
    logger.setLevel(logging.CRITICAL)
    if threading.current_thread() is threading.main_thread():
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    set_by_ray = {name: os.environ.get(name) for name in ("PYTHONBREAKPOINT", "RAY_AUTH_MODE")}
    for setting in (
        environment(_QUIET | set_by_ray),
        internals.without_uploads(),
        internals.messages_to_log(),
    ):
        stack.enter_context(setting)
    stack.callback(internals.forget_token)
    internals.forget_token()
    in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    if address := options.address or (in_job and os.environ.get("RAY_ADDRESS", "auto")):
        stack.callback(_shut_down, scratch)
        return Runtime(join(address), scratch, False)

    token = scratch / "token"
    token.write_text(secrets.token_hex(32))
    own = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": None,
        "RAY_AUTH_TOKEN_PATH": str(token),
    }
    stack.enter_context(internals.loopback_only())
    stack.enter_context(environment(own))
    stack.callback(_shut_down, scratch)
    return Runtime(links_to(_start(scratch, options, cohort_bytes), token), scratch, True)


def _shut_down(scratch: Path) -> None:
    """Ray ends its own children, and leaves theirs to notice. Meanwhile they would write to the folder."""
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


def _start(scratch: Path, options: RunOptions, cohort_bytes: int) -> str | None:
    cpus = options.local_cpus
    # The store is the cache of filtered cohorts. What does not fit waits on disk in the scratch folder.
    store = max(_LEAST_STORE_BYTES, 1.1 * cohort_bytes * cpus)
    # Unless this file is in HOME, Ray's dashboard asks the cloud metadata addresses where it is running.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    private = {"HOME": str(scratch), USER_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
    with environment(private):
        context = ray.init(
            address="local",
            num_cpus=cpus,
            # None leaves Ray all that it finds. Given more than --gpus, it would stray onto them.
            num_gpus=options.gpus and min(options.gpus, internals.visible_gpus()),
            resources={"TPU": 0},  # Counting them asks a metadata address too.
            object_store_memory=int(min(store, 0.3 * psutil.virtual_memory().total)),
            dashboard_host="127.0.0.1",
            logging_level=logging.CRITICAL,
            log_to_driver=False,
            **internals.private_start_options(scratch),
        )
    return context.dashboard_url
