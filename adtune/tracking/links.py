"""Telling the user where a search can be watched."""

import logging

from adtune.tracking.mlflow.mirror import Mirror
from adtune.tuning.search.listeners import Listener
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import Links

log = logging.getLogger(__name__)


class LinkPrinter(Listener):
    """Gives each link once, however many searches share it."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._logged: set[str] = set()

    def search_started(self, ledger: Ledger, links: Links) -> None:
        if links.dashboard:
            token = f" (sign in with the token in {links.token_file})" if links.token_file else ""
            self._log_once(f"Ray dashboard: {links.dashboard}{token}")
        if link := self._mirror.link(ledger):
            self._log_once(f"MLflow: {link}")

    def _log_once(self, line: str) -> None:
        if line not in self._logged:
            self._logged.add(line)
            log.info(line)
