"""A running search's progress, and its nodes' load, as Prometheus metrics."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from typing import Self
from wsgiref.simple_server import WSGIServer

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from adtune.errors import InputError
from adtune.tracking.prometheus.node_load import node_metrics, read_nodes
from adtune.tuning.search.listeners import EpochReport, Listener
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import STATES, Links, Params, SearchRecord, TrialRecord

log = logging.getLogger(__name__)

# A search takes the first free one. dashboards/prometheus.yml scrapes them all.
PORTS = range(9464, 9472)
ADDRESS_VARIABLE = "ADTUNE_METRICS_ADDRESS"


class Exporter(Listener):
    """Serves ``/metrics`` from the search's start until it is left as a context."""

    def __init__(self) -> None:
        self._addresses = _addresses(os.environ.get(ADDRESS_VARIABLE))
        self._server: WSGIServer | None = None
        self._running: set[int] = set()
        self._ended: Counter[str] = Counter()
        self._best: float | None = None
        self._scan_steps = 0
        self.url: str | None = None

    def search_started(self, ledger: Ledger, links: Links) -> None:
        self._search: SearchRecord = ledger.search
        self._links = links
        for record in ledger.trials():
            self.trial_ended(record)
        self._server = self._server or self._serve()

    def trial_started(self, number: int, params: Params) -> None:
        self._running.add(number)

    def epoch_ended(self, number: int, report: EpochReport) -> None:
        self._scan_steps += report.scan_steps

    def trial_ended(self, record: TrialRecord) -> None:
        self._running.discard(record.number)
        self._ended[record.state] += 1
        if record.state == "complete" and record.score is not None:
            self._best = record.score if self._best is None else max(self._best, record.score)

    def search_ended(self, ledger: Ledger) -> None:
        self._running.clear()

    def collect(self) -> Iterator[Metric]:
        """Called by the server's thread for each scrape."""
        search = self._search
        names, values = ["search", "data"], [search.name, "synthetic" if search.synthetic else "real"]

        trials = GaugeMetricFamily("adtune_trials", "Trials by state", labels=[*names, "state"])
        trials.add_metric([*values, "running"], len(self._running))
        for state in STATES:
            trials.add_metric([*values, state], self._ended[state])
        yield trials

        best = GaugeMetricFamily(
            "adtune_best_score", "The leading trial's score, uncorrected", labels=[*names, "metric"]
        )
        if self._best is not None:
            best.add_metric([*values, search.metric], self._best)
        yield best

        steps = CounterMetricFamily("adtune_scan_steps", "Scans trained on, over all folds", labels=names)
        steps.add_metric(values, self._scan_steps)
        yield steps
        yield from node_metrics(read_nodes(self._links))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def _serve(self) -> WSGIServer | None:
        registry = CollectorRegistry()
        registry.register(self)
        for host, port in self._addresses:
            try:
                server, _ = start_http_server(port, host, registry)
            except OSError:
                continue
            self.url = f"http://{host}:{server.server_port}/metrics"
            return server
        if self._addresses:
            log.warning(f"No port is free for Prometheus metrics. Set {ADDRESS_VARIABLE} to HOST:PORT.")
        return None


def _addresses(setting: str | None) -> list[tuple[str, int]]:
    if not setting:
        return [("127.0.0.1", port) for port in PORTS]
    if setting.lower() == "none":
        return []
    host, _, port = setting.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{ADDRESS_VARIABLE} must be HOST:PORT or 'none', but is '{setting}'.")
    return [(host, int(port))]
