"""Serving the workspace's MLflow store on loopback."""

import atexit
import secrets
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, cast

import requests

from adtune.errors import InputError, RunError
from adtune.tracking.mlflow.destination import EXPERIMENT, HOST, VIEW, mlflow_environment, private_folder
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
    runs_page: str  # Opening it signs in.
    token: str
    process: subprocess.Popen[bytes]

    def stop(self) -> None:
        _stop(self.process)


def listen(port: int | None) -> socket.socket:
    """On the given port, or the first free one from 5000.

    The port is held from here on, so that no other user's server can take it and be sent the token.
    """
    if port is not None and not 1 <= port <= 65535:
        raise InputError(f"--port must be from 1 to 65535, but is {port}.")
    for candidate in PORTS if port is None else [port]:
        with suppress(OSError):
            return socket.create_server((HOST, candidate))
    raise InputError(f"Port {port or PORTS[0]} is in use or not allowed. Give another with --port.")


def start_server(workspace: Workspace, listener: socket.socket) -> Server:
    """Returns once the server answers. It ends with this program, if it is not stopped before."""
    address, token = f"http://{HOST}:{listener.getsockname()[1]}", secrets.token_hex(32)
    log = private_folder(workspace.root / "mlflow") / "server.log"
    with listener, log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "adtune.tracking.mlflow.site", str(listener.fileno())],
            cwd=workspace.root,
            env=mlflow_environment() | _SETTINGS,
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # A notebook's interrupt must not reach it.
        )
    atexit.register(_stop, process)
    # Other users can read a process's arguments, but not its input.
    pipe = cast(IO[bytes], process.stdin)
    pipe.write(f"{token}\n".encode())
    pipe.flush()
    if (experiment := _await_experiment(address, token)) is None:
        _stop(process)
        raise RunError(f"MLflow's server did not start. Its output is in {log}.")
    view = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    return Server(address, f"{address}/?token={token}#/experiments/{experiment}/runs?{view}", token, process)


def _await_experiment(address: str, token: str) -> str | None:
    """The id of adtune's experiment. The request waits at the socket until the server starts or ends."""
    question = f"{address}/api/2.0/mlflow/experiments/get-by-name?experiment_name={EXPERIMENT}"
    with requests.Session() as session, suppress(requests.ConnectionError, requests.Timeout):
        session.trust_env = False  # No proxy stands between us and our own server.
        answer = session.get(question, headers={"Authorization": f"Bearer {token}"}, timeout=START_PATIENCE)
        if answer.ok:
            return answer.json()["experiment"]["experiment_id"]
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    process.wait()
