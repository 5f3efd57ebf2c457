"""``adtune dashboard``: serve the workspace's MLflow, and point to the running searches."""

import logging
from dataclasses import InitVar, dataclass

from adtune.errors import RunError
from adtune.tracking.mlflow.destination import OFF, WORKSPACE_STORE, destination_of
from adtune.tracking.mlflow.mirror import publish, synchronise
from adtune.tracking.mlflow.server import Server, listen
from adtune.workspace.root import PathLike, open_workspace
from adtune.workspace.searches.ledger import open_ledger, search_names

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunningSearch:
    """A running search. ``token_file`` holds the token that signs in to Ray's dashboard."""

    name: str
    ray: str | None
    token_file: str | None


@dataclass(frozen=True)
class Dashboard:
    """Opening ``runs_page`` signs a browser in. A script uses ``mlflow`` with ``token`` as its bearer token.

    ``elsewhere`` has the tracking URI of each search that is mirrored to another store too.
    """

    mlflow: str
    runs_page: str
    token: str
    running: tuple[RunningSearch, ...]
    elsewhere: dict[str, str]
    server: InitVar[Server]

    def __post_init__(self, server: Server) -> None:
        self._server: Server
        object.__setattr__(self, "_server", server)

    def wait(self) -> None:
        """Serve until interrupted."""
        if status := self._server.process.wait():
            raise RunError(f"MLflow's server ended with status {status}.")

    def stop(self) -> None:
        self._server.stop()


def dashboard(*, port: int | None = None, workspace: PathLike | None = None) -> Dashboard:
    """Serve the workspace's searches in MLflow, to this machine only, until ``stop()`` or the program's end.

    Args:
        port: MLflow's port. Default: the first free one from 5000.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        The running server. Open its ``runs_page`` in a browser, which signs you in.

    Example:
        >>> served = adtune.dashboard(workspace="study")
        >>> print(served.runs_page)
    """
    home = open_workspace(workspace)
    ledgers = [open_ledger(home, name) for name in search_names(home)]
    destinations = {ledger.search.name: destination_of(ledger) for ledger in ledgers}
    elsewhere = {name: uri for name, uri in destinations.items() if uri not in (WORKSPACE_STORE, OFF)}

    with listen(port) as listener:
        log.info("Bringing MLflow up to date.")
        synchronise(home, WORKSPACE_STORE, list(destinations))
        publish(home, *(ledger for ledger in ledgers if ledger.search.name in elsewhere))
        server = Server(home, listener)
    links = {ledger.search.name: ledger.links() for ledger in ledgers}
    running = tuple(
        RunningSearch(name, each.dashboard, each.token_file) for name, each in links.items() if each
    )
    return Dashboard(server.address, server.runs_page, server.token, running, elsewhere, server)
