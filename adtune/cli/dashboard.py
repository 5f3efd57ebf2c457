"""``adtune dashboard``."""

import shlex
import socket
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

import adtune
from adtune.cli.options import JsonOption, WorkspaceOption
from adtune.cli.output import emit, results

if TYPE_CHECKING:
    from adtune.api.dashboard import Dashboard


def dashboard(
    port: Annotated[
        int | None, typer.Option(metavar="N", help="MLflow's port. Default: the first free one from 5000.")
    ] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve the workspace's searches in MLflow, and point to Ray's dashboard for the running ones."""
    with suppress(KeyboardInterrupt):
        served = adtune.dashboard(port=port, workspace=workspace)
        emit(served, _show, as_json=as_json)
        sys.stdout.flush()
        served.wait()


def _show(served: "Dashboard") -> None:
    results.print(f"MLflow: {served.runs_page}")
    results.print("  This link signs you in, so keep it to yourself.")
    for name, uri in served.elsewhere.items():
        results.print(f"MLflow for {name}, also: {uri}")
    live = [search for search in served.running if search.ray]
    for search in live:
        token = f"cat {shlex.quote(search.token_file)}" if search.token_file else "ray get-auth-token"
        results.print(f"Ray, for {search.name}: {search.ray}\n  Sign in with the token from: {token}")
    if not served.running:
        results.print("Ray's dashboard is up only while a search runs.")
    places = dict.fromkeys(urlsplit(url) for url in (served.mlflow, *(str(search.ray) for search in live)))
    forwards = " ".join(f"-L {place.port}:{place.netloc}" for place in places)
    results.print(f"From another machine: ssh -N {forwards} {socket.gethostname()}")
    results.print("Ctrl-C stops the server.")
