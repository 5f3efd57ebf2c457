"""Starting a Ray that stays on this machine, or joining a cluster."""

import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import joblib
import psutil

from adtune.errors import InputError
from adtune.tuning.resources import GB, Compute, Node
from adtune.workspace.ledger_records import Links

USER_HOME = "ADTUNE_USER_HOME"

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_LEAST_STORE_BYTES = int(1.1 * GB)
_LONGEST_TEMP_FOLDER = 24  # Ray's socket paths start with it, and may have only 107 bytes.
_CONNECT_SECONDS = 10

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
    from ray._raylet import AuthenticationTokenLoader

    scratch = stack.enter_context(_scratch_folder())
    if ray.is_initialized():  # The caller's own, which is theirs to end.
        return Runtime(_links(ray._private.worker.get_dashboard_url(), _users_token()), scratch, False)

    if threading.current_thread() is threading.main_thread():  # Ray replaces the handler for good.
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    stack.enter_context(environment(_QUIET))
    stack.callback(AuthenticationTokenLoader.instance().reset_cache)
    AuthenticationTokenLoader.instance().reset_cache()
    # Under `uv run`, Ray would upload the working directory, scans and all.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    if address := compute.address or (in_job and os.environ.get("RAY_ADDRESS", "auto")):
        stack.callback(ray.shutdown)
        return Runtime(_join(address), scratch, False)

    # This is the one way to have Ray listen on loopback alone. It is read from the variable at import.
    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False
    token = scratch / "token"
    token.write_text(secrets.token_hex(32))
    own = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": None,
        "RAY_AUTH_TOKEN_PATH": str(token),
    }
    stack.enter_context(environment(own))
    stack.callback(ray.shutdown)
    return Runtime(_links(_start(scratch, compute, cohort_bytes), token), scratch, True)


def local_cpus(compute: Compute) -> int:
    present = joblib.cpu_count()  # It heeds a container's quota and Slurm's affinity mask.
    return min(compute.cpus or present, present)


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
            num_gpus=0 if compute.gpus == 0 else None,
            resources={"TPU": 0},  # Counting them asks a metadata address too.
            object_store_memory=int(min(store, 0.3 * psutil.virtual_memory().total)),
            dashboard_host="127.0.0.1",
            logging_level=logging.CRITICAL,
            log_to_driver=False,
            _temp_dir=str(scratch),
            _system_config={"object_spilling_threshold": 1.0, "max_io_workers": 1},
        )
    return context.dashboard_url


def _join(address: str) -> Links:
    import ray

    if address != "auto":
        _check_reachable(address)
    try:
        with environment({"RAY_gcs_server_port_wait_time_s": "3"}):
            context = ray.init(address=address, logging_level=logging.CRITICAL, log_to_driver=False)
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"The cluster at {address} needs its token, and none or another was found. Copy the head's "
            "token to ~/.ray/auth_token, or set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH."
        ) from None
    except (ConnectionError, RuntimeError) as error:
        cause = " ".join(str(error.__cause__ or error).split())[:400]
        raise InputError(
            f"Could not join the cluster at {address}: {cause}\n"
            "Run the search on one of its nodes, with the same Ray and Python, or use 'ray job submit'."
        ) from None
    return _links(context.dashboard_url, _users_token())


def _check_reachable(address: str) -> None:
    """Ray itself keeps trying for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"--address must be 'auto' or the head's HOST:PORT, such as head:6379, not '{address}'."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). Is its head running?") from None


def _users_token() -> Path | None:
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    return path if path.is_file() and "RAY_AUTH_TOKEN" not in os.environ else None


def _links(dashboard: str | None, token: Path | None) -> Links:
    return Links(dashboard=f"http://{dashboard}" if dashboard else None, token_file=token and str(token))


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A private folder that is removed however this process ends, since Ray may spill scans into it."""
    short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMP_FOLDER
    folder = tempfile.mkdtemp(prefix="adtune-", dir=None if short else "/tmp")
    # The pipe closes when we do. A second pass takes what Ray's dying processes still wrote.
    script = (
        'trap "" INT TERM HUP; read orderly; rm -rf -- "$0"; [ "$orderly" ] || { sleep 3; rm -rf -- "$0"; }'
    )
    with subprocess.Popen(
        ["/bin/sh", "-c", script, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as remover:
        try:
            yield Path(folder)
        finally:
            remover.communicate(b"yes\n")


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set variables for the block. None unsets one."""
    former = {name: os.environ.get(name) for name in variables}
    _set(variables)
    try:
        yield
    finally:
        _set(former)


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
