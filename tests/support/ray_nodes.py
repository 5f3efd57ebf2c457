"""A real Ray cluster of ``ray start`` processes on this machine, for benchmarks and tests."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

STARTUP_SECONDS = 300
LOOPBACK = "127.0.0.1"

# `ray start` adds no worker to a cluster on loopback, so this starts one as Ray's own test clusters do.
_LOOPBACK_WORKER = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

settings = RayParams(
    gcs_address=sys.argv[1], num_cpus=1, num_gpus=0, resources={"TPU": 0},
    object_store_memory=200_000_000, dashboard_agent_listen_port=0,
)
node = Node(settings, head=False)
print("Ray runtime started")
signal.pause()
"""

_WAITING_PLACES = """
import sys
from ray.autoscaler.v2.sdk import get_cluster_status

demands = get_cluster_status(sys.argv[1]).resource_demands.placement_group_demand
print(sum(bundle.count for demand in demands for bundle in demand.bundles_by_count))
"""


class Cluster:
    """``environment`` is what a driver needs to join at ``address``."""

    def __init__(self, folder: Path, head_ip: str) -> None:
        self._folder, self._head_ip = folder, head_ip
        self._nodes: list[subprocess.Popen] = []
        self._port = free_port()
        self.address = f"{head_ip}:{self._port}"
        # Without this file in HOME, Ray's dashboard asks the cloud metadata addresses.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if head_ip == LOOPBACK else "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
        }

    def start_head(self, *, cpus: int = 0, gpus: int = 0, dashboard: bool = False) -> subprocess.Popen:
        options = ["--head", f"--port={self._port}", f"--temp-dir={self._folder}", f"--num-gpus={gpus}"]
        options += [f"--include-dashboard={dashboard}", f"--dashboard-port={free_port()}"]
        return self._start([*_ray_start(self._head_ip, cpus), *options])

    def start_worker(self, *, ip: str = LOOPBACK, prefix: Sequence[str] = ()) -> subprocess.Popen:
        """A node with one CPU. ``prefix`` is a command that runs it, such as one that enters a namespace."""
        if ip == LOOPBACK:
            return self._start([sys.executable, "-c", _LOOPBACK_WORKER, self.address])
        return self._start([*prefix, *_ray_start(ip, 1), "--num-gpus=0", f"--address={self.address}"])

    def waiting_places(self) -> int:
        """The demand that an autoscaler sees."""
        command = [sys.executable, "-c", _WAITING_PLACES, self.address]
        return int(
            subprocess.check_output(command, env=os.environ | self.environment | {"RAY_AUTH_MODE": "token"})
        )

    def _start(self, command: list[str]) -> subprocess.Popen:
        private = {"HOME": str(self._folder), "ADTUNE_USER_HOME": str(Path.home()), "PYTHONUNBUFFERED": "1"}
        private |= {
            "RAY_AUTH_MODE": "token",
            "RAY_TMPDIR": str(self._folder),
            "RAY_enable_worker_prestart": "0",
            "RAY_worker_niceness": "0",
        }
        log = self._folder / f"node-{len(self._nodes)}.log"
        with log.open("w") as output:
            node = subprocess.Popen(
                command,
                env=os.environ | self.environment | private,
                cwd=self._folder,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self._nodes.append(node)
        wait_until(lambda: "Ray runtime started" in log.read_text("utf-8") or node.poll() is not None)
        if node.poll() is not None:
            raise RuntimeError(f"A node did not start:\n{log.read_text('utf-8')}")
        return node

    def stop(self) -> None:
        for node in reversed(self._nodes):
            kill_tree(node)


def _ray_start(ip: str, cpus: int) -> list[str]:
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", f"--node-ip-address={ip}"]
    command += [f"--num-cpus={cpus}", '--resources={"TPU": 0}', "--object-store-memory=200000000"]
    return [*command, "--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]


@contextmanager
def cluster(head_ip: str = LOOPBACK) -> Iterator[Cluster]:
    # Ray's socket paths have to be short.
    with tempfile.TemporaryDirectory(prefix="nodes-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        nodes = Cluster(Path(folder), head_ip)
        try:
            yield nodes
        finally:
            nodes.stop()


def kill_tree(process: subprocess.Popen) -> None:
    """As if its machine had lost power."""
    if process.poll() is None:
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def wait_until(condition, seconds: float = STARTUP_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} s.")
        time.sleep(0.1)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]
