"""``adtune dashboard``, Ray's dashboard and the metrics, while a real search runs."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
import requests

import adtune
from tests.support.tunnel import tunnel

# The search holds still after its first epoch until its input ends.
SEARCH = """
import sys
import adtune
from adtune.tuning.search.listeners import Listener

class Pause(Listener):
    def epoch_ended(self, number, report):
        print("paused", flush=True)
        sys.stdin.read()

adtune.search("ad_nc", space="quick", trials=1, report=False, listeners=[Pause()], workspace=sys.argv[1])
"""


def test_a_running_search_is_seen_in_both_dashboards_through_tunnels(
    imported, page, running, eventually, free_port, monkeypatch, request
):
    metrics = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("ADTUNE_METRICS_ADDRESS", metrics)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running([sys.executable, "-c", SEARCH, imported], **pipes) as search:
        assert search.stdout.readline() == b"paused\n"
        served = adtune.dashboard(workspace=imported, port=free_port())
        request.addfinalizer(served.stop)
        (live,) = served.running

        eventually(
            lambda: 'adtune_node_cpu_ratio{node="127.0.0.1"}' in requests.get(f"http://{metrics}").text
        )

        assert requests.get(f"{live.ray}/nodes?view=summary").status_code == 401
        with tunnel(live.ray) as ray:
            page.goto(f"{ray}/#/jobs/01000000")
            page.fill("input[type=password]", Path(live.token_file).read_text("utf-8"))
            with page.expect_navigation():
                page.keyboard.press("Enter")
            page.get_by_text("Task Table").click()
            page.get_by_text("ad_nc trial 1").first.wait_for()

        with tunnel(served.runs_page) as runs:
            page.goto(runs)
            page.locator(".ag-row", has_text="ad_nc (synthetic)").get_by_role("button").first.click()
            page.get_by_text("ad_nc trial 1 (synthetic)").wait_for()
            page.goto("about:blank")

        search.stdin.close()
        assert search.wait() == 0

    script = requests.Session()
    script.headers["Authorization"] = f"Bearer {served.token}"
    answer = script.post(f"{served.mlflow}/api/2.0/mlflow/runs/search", json={"experiment_ids": ["1"]})
    assert [run["info"]["status"] for run in answer.json()["runs"]] == ["FINISHED"] * 2
    assert script.get(served.mlflow, headers={"Host": "elsewhere.example"}).status_code == 403
    assert script.get(f"{served.mlflow}/ajax-api/3.0/mlflow/assistant/config").status_code == 404
    served.stop()
    with pytest.raises(requests.ConnectionError):
        requests.get(served.mlflow)


def test_a_port_that_is_taken_is_refused(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(adtune.InputError, match="is in use"):
        adtune.dashboard(workspace=workspace.root, port=taken.getsockname()[1])
