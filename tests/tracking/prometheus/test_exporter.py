import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from adtune.errors import InputError
from adtune.tracking.prometheus.exporter import ADDRESS_VARIABLE, PORTS, Exporter
from adtune.workspace.searches.records import Links

DASHBOARDS = Path(__file__).parents[3] / "dashboards"
GIGABYTE = 2**30


def node(address, state="ALIVE", gpus=()):
    memory = [8 * GIGABYTE, 5 * GIGABYTE, 37.5, 3 * GIGABYTE]
    return {"ip": address, "cpu": 50.0, "mem": memory, "gpus": list(gpus), "raylet": {"state": state}}


@pytest.fixture
def gpu_cluster(tmp_path):
    """Stands in for the dashboard of a cluster with a GPU. test_live_search reads a real one."""
    nodes = [
        node("10.0.0.1"),
        node("10.0.0.2", gpus=[{"index": 0, "utilizationGpu": 80, "memoryUsed": 1024}]),
        node("10.0.0.3", state="DEAD"),
        {"raylet": {"state": "ALIVE"}},
    ]

    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.headers["Authorization"] == "Bearer secret" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"data": {"summary": nodes}}).encode())

    (tmp_path / "token").write_text("secret\n")
    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Links(dashboard=f"http://127.0.0.1:{server.server_port}", token_file=str(tmp_path / "token"))
        server.shutdown()


def scrape(exporter):
    families = text_string_to_metric_families(requests.get(exporter.url).text)
    return {
        (sample.name, sample.labels.get("state")): sample.value
        for each in families
        for sample in each.samples
    }


def test_a_continued_search_counts_its_earlier_trials_and_only_a_complete_one_leads(new_ledger, trial_record):
    ledger = new_ledger()
    ledger.end_trial(trial_record(1, "pruned", scores=[0.9]), None)
    with Exporter() as exporter:
        exporter.search_started(ledger, Links())
        assert ("adtune_best_score", None) not in scrape(exporter)
        for number in (2, 3, 3):
            exporter.trial_started(number, {})
        exporter.trial_ended(trial_record(2))
        values = scrape(exporter)
    assert values["adtune_best_score", None] == 0.7
    counts = {state: value for (name, state), value in values.items() if name == "adtune_trials"}
    assert counts == {"running": 1, "complete": 1, "pruned": 1, "failed": 0}


def test_two_searches_each_get_a_loopback_port_and_give_it_back(new_ledger):
    with Exporter() as first, Exporter() as second:
        first.search_started(new_ledger("a"), Links())
        second.search_started(new_ledger("b"), Links())
        assert len({first.url, second.url} & {f"http://127.0.0.1:{port}/metrics" for port in PORTS}) == 2
        assert 'search="b"' in requests.get(second.url).text
    with pytest.raises(requests.ConnectionError):
        requests.get(first.url)


def test_a_dashboard_that_is_down_leaves_the_searchs_own_metrics(new_ledger, free_port):
    with Exporter() as exporter:
        exporter.search_started(new_ledger(), Links(dashboard=f"http://127.0.0.1:{free_port()}"))
        assert {name for name, _ in scrape(exporter)} == {"adtune_trials", "adtune_scan_steps_total"}


def test_the_address_can_be_turned_off_and_a_wrong_one_is_refused(new_ledger, monkeypatch):
    monkeypatch.setenv(ADDRESS_VARIABLE, "none")
    with Exporter() as exporter:
        exporter.search_started(new_ledger(), Links())
    assert exporter.url is None
    monkeypatch.setenv(ADDRESS_VARIABLE, "9464")
    with pytest.raises(InputError, match="must be HOST:PORT"):
        Exporter()


def test_grafana_is_provisioned_with_the_data_source_that_its_panels_name():
    sources = yaml.safe_load(
        (DASHBOARDS / "grafana/provisioning/datasources/prometheus.yaml").read_text("utf-8")
    )
    panels = json.loads((DASHBOARDS / "grafana/dashboards/adtune.json").read_text("utf-8"))["panels"]
    assert {panel["datasource"]["uid"] for panel in panels} == {sources["datasources"][0]["uid"]}


@pytest.mark.skipif(not shutil.which("prometheus"), reason="prometheus is not installed")
def test_every_panels_query_finds_the_search_in_a_real_prometheus(
    new_ledger, trial_record, report_epoch, gpu_cluster, tmp_path, free_port, running, eventually
):
    address = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        f"--config.file={DASHBOARDS / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'series'}",
        f"--web.listen-address={address}",
    ]

    def query(panel):
        (target,) = panel["targets"]
        expression = target["expr"].replace("$search", "watched").replace("$__rate_interval", "1m")
        answer = requests.get(f"http://{address}/api/v1/query", {"query": expression})
        assert answer.status_code != 400, answer.text
        answer.raise_for_status()
        return {
            legend(target["legendFormat"], series["metric"]): float(series["value"][1])
            for series in answer.json()["data"]["result"]
        }

    def legend(template, labels):
        return template.replace("{{", "{").replace("}}", "}").format(**labels)

    def training_shows():
        report_epoch(exporter, 2, 1, 0.5)
        return any(query(panels["Scans a second"]).values())

    dashboard = json.loads((DASHBOARDS / "grafana/dashboards/adtune.json").read_text("utf-8"))
    panels = {panel["title"]: panel for panel in dashboard["panels"]}
    with Exporter() as exporter, running(command, stderr=subprocess.DEVNULL):
        exporter.search_started(new_ledger("watched"), gpu_cluster)
        exporter.trial_ended(trial_record(1))
        eventually(training_shows)
        shown = {title: query(panel) for title, panel in panels.items()}

    assert all(shown.values())
    assert shown["Trials by state"]["watched (synthetic): complete"] == 1
    assert shown["Best score so far, uncorrected"] == {"watched (synthetic): auc": 0.7}
    assert shown["CPU use"]["10.0.0.1"] == 0.5
    assert "10.0.0.3" not in shown["CPU use"]
    assert shown["Memory in use"]["10.0.0.2"] == 3 * GIGABYTE
    assert shown["GPU use"] == {"10.0.0.2 GPU 0": 0.8}
    assert shown["GPU memory in use"] == {"10.0.0.2 GPU 0": GIGABYTE}
