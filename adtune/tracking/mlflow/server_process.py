"""The process that serves MLflow. It runs in the workspace, and its argument is a socket's descriptor.

Unlike ``mlflow server``, it asks for a token, which is the first line of its standard input. It is one
process, ends with that input and so with whoever started it, and leaves out MLflow's assistant.
"""

import socket
import sys
import threading
from pathlib import Path

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from adtune.tracking.mlflow.destination import WORKSPACE_STORE
from adtune.tracking.mlflow.internals import ASSISTANT_ROUTES, server_app
from adtune.tracking.mlflow.sign_in import SignIn


def without_assistant(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        refused = ASSISTANT_ROUTES in scope.get("path", "")
        answer = PlainTextResponse("The assistant is turned off.", 404) if refused else app
        await answer(scope, receive, send)

    return guarded


def serve(listener: socket.socket, token: str) -> None:
    app = SignIn(without_assistant(server_app(WORKSPACE_STORE, Path("mlflow/artifacts"))), token)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def end_with_input() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=end_with_input, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    if token := sys.stdin.readline().strip():
        serve(socket.socket(fileno=int(sys.argv[1])), token)
