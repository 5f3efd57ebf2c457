"""Serving the workspace's MLflow store on loopback."""

import atexit
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import requests

from adtune.errors import InputError, RunError
from adtune.tracking.destination import EXPERIMENT, HOST, VIEW, mlflow_environment
from adtune.workspace.root import Workspace

PORTS = range(5000, 5050)
_SETTINGS = {
    # Any port, since an SSH tunnel's local end may have another. Other names are refused, which keeps a
    # web page from reaching the server through a name of its own.
    "MLFLOW_SERVER_ALLOWED_HOSTS": "localhost,localhost:*,127.0.0.1,127.0.0.1:*",
    "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": "",
    "MLFLOW_SERVER_DISABLE_SECURITY_MIDDLEWARE": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}
START_PATIENCE = 300.0


@dataclass(frozen=True)
class Server:
    address: str
    runs_page: str
    process: subprocess.Popen[bytes]

    def stop(self) -> None:
        _stop(self.process)


def choose_port(port: int | None) -> int:
    """The given port, or the first free one from 5000."""
    if port is not None and not 1 <= port <= 65535:
        raise InputError(f"--port must be from 1 to 65535, but is {port}.")
    for candidate in PORTS if port is None else [port]:
        with suppress(OSError), socket.create_server((HOST, candidate)):
            return candidate
    raise InputError(f"Port {port or PORTS[0]} is in use or not allowed. Give another with --port.")


def start_server(workspace: Workspace, port: int) -> Server:
    """Returns once the server answers. It ends with this program, if it is not stopped before."""
    log = workspace.root / "mlflow" / "server.log"
    log.parent.mkdir(exist_ok=True)
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "adtune.tracking.site", str(port)],
            cwd=workspace.root,
            env=mlflow_environment() | _SETTINGS,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # A notebook's interrupt must not reach it.
        )
    atexit.register(_stop, process)
    address = f"http://{HOST}:{port}"
    if (experiment := _await_experiment(process, address)) is None:
        _stop(process)
        raise RunError(f"MLflow's server did not start. Its output is in {log}.")
    view = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    return Server(address, f"{address}/#/experiments/{experiment}/runs?{view}", process)


def _await_experiment(process: subprocess.Popen[bytes], address: str) -> str | None:
    """The id of adtune's experiment, once the server answers."""
    question = f"{address}/api/2.0/mlflow/experiments/get-by-name?experiment_name={EXPERIMENT}"
    deadline = time.monotonic() + START_PATIENCE
    with requests.Session() as session:
        session.trust_env = False  # No proxy stands between us and our own server.
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(requests.ConnectionError, requests.Timeout):
                answer = session.get(question, timeout=30)
                return answer.json()["experiment"]["experiment_id"] if answer.ok else None
            time.sleep(0.1)
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    process.wait()
