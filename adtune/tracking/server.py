"""Serving the workspace's MLflow store on loopback."""

import atexit
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import psutil

from adtune.errors import InputError, RunError
from adtune.tracking.destination import WORKSPACE_STORE, mlflow_environment
from adtune.workspace.root import Workspace

HOST = "127.0.0.1"
PORTS = range(5000, 5050)
# Any port, since an SSH tunnel's local end may have another. Other names are refused, which keeps a
# web page from reaching the server through a name of its own.
ALLOWED_HOSTS = "localhost,localhost:*,127.0.0.1,127.0.0.1:*"
START_PATIENCE = 300.0


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Popen

    def stop(self) -> None:
        atexit.unregister(self.stop)
        with suppress(psutil.NoSuchProcess):
            family = [*self.process.children(recursive=True), self.process]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            for process in psutil.wait_procs(family, timeout=10)[1]:
                process.kill()


def choose_port(port: int | None) -> int:
    """The given port, or the first free one from 5000."""
    if port is not None and not 1 <= port <= 65535:
        raise InputError(f"--port must be from 1 to 65535, but is {port}.")
    for candidate in PORTS if port is None else [port]:
        with suppress(OSError), socket.create_server((HOST, candidate)):
            return candidate
    raise InputError(f"Port {port or PORTS[0]} is in use or not allowed. Give another with --port.")


def start_server(workspace: Workspace, port: int) -> Server:
    """Returns once the server answers. It is stopped when this program ends, if not before."""
    log = workspace.root / "mlflow" / "server.log"
    command = [
        *(sys.executable, "-P", "-m", "mlflow", "server"),
        *("--backend-store-uri", WORKSPACE_STORE),
        *("--artifacts-destination", "mlflow/artifacts"),
        *("--host", HOST, "--port", str(port), "--allowed-hosts", ALLOWED_HOSTS, "--workers", "1"),
    ]
    # MLflow also reads its options from the environment, where they may be meant for another server.
    environment = {
        name: value for name, value in mlflow_environment().items() if name != "MLFLOW_REGISTRY_STORE_URI"
    }
    with log.open("wb") as output:
        process = psutil.Popen(
            command,
            cwd=workspace.root,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    server = Server(port, process)
    atexit.register(server.stop)
    _await_answer(server, log)
    return server


def _await_answer(server: Server, log: Path) -> None:
    deadline = time.monotonic() + START_PATIENCE
    while server.process.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection(HOST, server.port, timeout=5)
        with suppress(OSError):
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return
        time.sleep(0.1)
    server.stop()
    raise RunError(f"MLflow's server did not start. Its output is in {log}.")
