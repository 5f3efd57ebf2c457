"""Serving the workspace's MLflow store on loopback."""

import atexit
import secrets
import socket
import subprocess
import sys
from contextlib import suppress

import requests

from adtune.errors import InputError, RunError
from adtune.tracking.mlflow.destination import EXPERIMENT, HOST, mlflow_environment, private_folder
from adtune.tracking.mlflow.internals import RUNS_PAGE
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
START_TIMEOUT = 300.0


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


class Server:
    """It answers as soon as it is made, and ends with this program if it is not stopped before."""

    def __init__(self, workspace: Workspace, listener: socket.socket) -> None:
        self.address, self.token = f"http://{HOST}:{listener.getsockname()[1]}", secrets.token_hex(32)
        log = private_folder(workspace.root / "mlflow") / "server.log"
        with listener, log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "adtune.tracking.mlflow.server_process", str(listener.fileno())],
                cwd=workspace.root,
                env=mlflow_environment() | _SETTINGS,
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                encoding="utf-8",
                start_new_session=True,  # A notebook's interrupt must not reach it.
            )
        atexit.register(self.stop)
        # Other users can read a process's arguments, but not its input.
        print(self.token, file=self.process.stdin, flush=True)
        if (experiment := self._await_experiment()) is None:
            self.stop()
            raise RunError(f"MLflow's server did not start. Its output is in {log}.")
        self.runs_page = f"{self.address}/?token={self.token}{RUNS_PAGE.format(experiment)}"

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def _await_experiment(self) -> str | None:
        """The id of adtune's experiment. The request waits at the socket until the server starts or ends."""
        url = f"{self.address}/api/2.0/mlflow/experiments/get-by-name?experiment_name={EXPERIMENT}"
        with requests.Session() as session, suppress(requests.ConnectionError, requests.Timeout):
            session.trust_env = False  # No proxy stands between us and our own server.
            answer = session.get(
                url, headers={"Authorization": f"Bearer {self.token}"}, timeout=START_TIMEOUT
            )
            if answer.ok:
                return answer.json()["experiment"]["experiment_id"]
        return None
