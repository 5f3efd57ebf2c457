"""The token of ``adtune dashboard``, with the real server and a real browser."""

import asyncio
import http.server
import os
import re
import shutil
import stat
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
import requests

import adtune
from adtune.tracking.mlflow.mirror import Mirror
from adtune.tracking.mlflow.sign_in import SignIn
from adtune.workspace.searches.records import Links
from tests.support.tunnel import tunnel

RUNS = "/ajax-api/2.0/mlflow/runs"


@pytest.fixture(scope="module")
def home(trained_once, tmp_path_factory):
    """A workspace in a folder that its user made, and that anyone may enter."""
    folder = shutil.copytree(trained_once, tmp_path_factory.mktemp("served") / "workspace")
    (folder / "mlflow").mkdir()
    for each in (folder, folder / "mlflow"):
        each.chmod(0o755)
    adtune.report(workspace=folder)
    return folder


@pytest.fixture(scope="module")
def served(home, free_port):
    served = adtune.dashboard(workspace=home, port=free_port())
    yield served
    served.stop()


def runs_of(served):
    answer = requests.post(
        f"{served.mlflow}{RUNS}/search",
        json={"experiment_ids": ["1"]},
        headers={"Authorization": f"Bearer {served.token}"},
    )
    return {run["info"]["run_name"]: run["info"]["run_id"] for run in answer.json()["runs"]}


def test_every_route_refuses_without_the_token(served):
    from mlflow.server import app

    paths = {re.sub("<.*?>", "x", rule.rule) for rule in app.url_map.iter_rules()}
    assert {"/", "/graphql", "/get-artifact", "/health", f"{RUNS}/delete"} <= paths
    paths |= {"/api/2.0/mlflow-artifacts/artifacts/x", "/v1/traces", "/no/such/route"}
    with requests.Session() as stranger:
        for path in paths:
            for method in ("GET", "POST", "DELETE", "OPTIONS"):
                assert stranger.request(method, served.mlflow + path).status_code == 401, (method, path)


@pytest.mark.parametrize("wrong", ["", "0" * 64, "é"])
def test_a_wrong_token_is_refused_wherever_it_is_put(served, wrong):
    name = f"adtune-{served.mlflow.rpartition(':')[2]}"
    for options in (
        {"params": {"token": wrong}},
        {"headers": {"Authorization": f"Bearer {wrong}"}},
        {"cookies": {name: wrong}},
    ):
        answer = requests.get(served.mlflow, **options)
        assert (answer.status_code, list(answer.cookies)) == (401, [])


@pytest.mark.parametrize(("token", "answer"), [(b"wrong", "websocket.close"), (b"right", "websocket.accept")])
def test_a_websocket_needs_the_token_too(token, answer):
    sent = []

    async def accept(scope, receive, send):
        await send({"type": "websocket.accept"})

    async def note(message):
        sent.append(message["type"])

    scope = {"type": "websocket", "path": "/", "headers": [(b"authorization", b"Bearer " + token)]}
    handshake = threading.Thread(target=asyncio.run, args=[SignIn(accept, "right")(scope, None, note)])
    handshake.start()  # Playwright may be running an event loop on this thread.
    handshake.join()
    assert sent == [answer]


def test_mlflows_client_signs_in_with_the_token(served):
    program = "import mlflow; print(mlflow.get_experiment('1').name)"
    variables = {"MLFLOW_TRACKING_URI": served.mlflow, "MLFLOW_TRACKING_TOKEN": served.token}
    assert subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables) == b"adtune\n"


def test_other_users_can_read_neither_the_token_nor_the_store(served, home):
    requests.get(served.runs_page)
    for process in psutil.Process().children(recursive=True):
        assert served.token not in " ".join([*process.cmdline(), *process.environ().values()])
    files = [path for path in home.rglob("*") if path.is_file()]
    assert not any(served.token.encode() in path.read_bytes() for path in files)
    assert any(Path(home, "mlflow") in path.parents and path.name == "report.html" for path in files)
    assert stat.S_IMODE((home / "mlflow").stat().st_mode) == 0o700


def test_the_link_signs_in_through_a_tunnel_and_beside_another_dashboard(served, workspace, free_port, page):
    assert page.goto(served.mlflow).status == 401
    other = adtune.dashboard(workspace=workspace.root, port=free_port())
    try:
        with tunnel(served.runs_page) as link, tunnel(other.runs_page) as other_link:
            page.goto(link)
            page.get_by_text("ad_nc (synthetic)").wait_for()
            signed_in = page.url
            assert "token" not in signed_in
            page.goto(other_link)
            page.wait_for_url(lambda url: "token" not in url)
            page.goto(signed_in)
            page.get_by_text("ad_nc (synthetic)").wait_for()
            page.goto("about:blank")
    finally:
        other.stop()
    cookies = page.context.cookies()
    assert [(each["httpOnly"], each["sameSite"]) for each in cookies] == [(True, "Strict")] * 2
    assert served.token not in str(cookies)


def test_a_page_on_another_port_cannot_use_the_cookie_but_its_link_signs_in(served, page):
    class Neighbour(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<a href="{served.runs_page}">Runs</a>'.encode())

    before = runs_of(served)
    delete = """([url, run]) => fetch(url, {
        method: "POST", mode: "no-cors", credentials: "include", body: JSON.stringify({run_id: run})
    }).then(() => null)"""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        page.goto(f"http://localhost:{neighbour.server_port}")  # Another site than 127.0.0.1
        page.get_by_text("Runs").click()
        page.get_by_text("ad_nc (synthetic)").wait_for()

        page.goto(f"http://127.0.0.1:{neighbour.server_port}")
        with page.expect_response(f"**{RUNS}/delete") as deleting:
            page.evaluate(delete, [f"{served.mlflow}{RUNS}/delete", before["ad_nc (synthetic)"]])
        assert "adtune-" in deleting.value.request.all_headers()["cookie"]
        with page.expect_response("**/version") as reading:
            page.evaluate("url => { location = url }", f"{served.mlflow}/version")
        assert (deleting.value.status, reading.value.status) == (401, 401)
        neighbour.shutdown()
    assert runs_of(served) == before


def test_a_store_outside_the_workspace_is_private_and_is_shown_by_the_dashboard(
    workspace, new_ledger, tmp_path
):
    uri = f"sqlite:///{tmp_path}/store.db"
    with Mirror(workspace, uri) as mirror:
        mirror.search_started(ledger := new_ledger(), Links())
    assert mirror.link(ledger).startswith("adtune dashboard --workspace")
    assert [(tmp_path / name).stat().st_mode & 0o077 for name in ("store.db", "artifacts")] == [0, 0]
