"""The process that serves MLflow: ``python -m adtune.tracking.mlflow.site SOCKET``, run in the workspace.

SOCKET is the descriptor of a listening socket. The token is the first line of standard input.

Unlike ``mlflow server``, it asks for a token, is one process, ends with its standard input and so with
whoever started it, and leaves out MLflow's assistant, through which a visitor could run programs.
"""

import os
import socket
import sys
import threading
from pathlib import Path

import uvicorn
from mlflow.server import constants
from mlflow.server.fastapi_app import create_fastapi_app
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from adtune.tracking.mlflow.destination import WORKSPACE_STORE
from adtune.tracking.mlflow.sign_in import SignIn


def without_assistant(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        refused = "/mlflow/assistant" in scope.get("path", "")
        answer = PlainTextResponse("The assistant is turned off.", 404) if refused else app
        await answer(scope, receive, send)

    return guarded


def serve(listener: socket.socket, token: str) -> None:
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = WORKSPACE_STORE
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = WORKSPACE_STORE
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = Path("mlflow/artifacts").resolve().as_uri()
    app = SignIn(without_assistant(create_fastapi_app()), token)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def end_with_input() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=end_with_input, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    if token := sys.stdin.readline().strip():
        serve(socket.socket(fileno=int(sys.argv[1])), token)
