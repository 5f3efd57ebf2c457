"""The search command as a process of its own: what it connects to, signals, and a loopback cluster."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from adtune.cli.pairs import parse_overrides
from adtune.errors import InputError
from adtune.workspace.searches.ledger import Ledger
from tests.support.ray_nodes import cluster, free_port, kill_tree
from tests.support.search_process import SearchProcess, logged_trials

ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUIET = ("--space=quick", "--tracking-uri=none", "--gpus=0")


def test_a_default_search_stays_on_loopback(imported, tmp_path, monkeypatch):
    if not all(map(shutil.which, ("strace", "unshare", "ip"))) or subprocess.call([*ONLY_LOOPBACK, "true"]):
        pytest.skip("needs strace, ip and network namespaces")
    for name in ("PYTEST_CURRENT_TEST", "CI"):  # Under these, MLflow is silent whatever we do.
        monkeypatch.delenv(name, raising=False)
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto,sendmsg,sendmmsg"]
    with SearchProcess(imported, "--trials=1", prefix=[*ONLY_LOOPBACK, *strace, "-o", str(trace)]) as search:
        search.finish()
    calls = re.findall(r'(\w+)\(\d+, .*?sin6?_port=htons\((\d+)\).*?"([\w.:]+)"', trace.read_text("utf-8"))
    assert {"connect", "bind"} <= {call for call, _, _ in calls}
    assert {address for _, _, address in calls} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "53" not in {port for _, port, _ in calls}
    assert "Ray dashboard: http://127.0.0.1:" in search.output
    [trial] = search.trials()
    assert logged_trials(imported) == [(1, "complete", trial.scores)]

    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "adtune",
        "status",
        "--json",
        f"--workspace={imported}",
    ]
    status = subprocess.run(command, capture_output=True, text=True, check=True)
    found = json.loads(status.stdout)
    assert found["trials"][0].keys() >= {"number", "state", "params", "epochs", "score"}
    assert found["best"].keys() >= {"number", "params", "metrics"}
    assert found["corrected"].keys() >= {"balanced_accuracy", "low", "high"}
    assert (found["name"], found["task"], bool(found["baselines"])) == ("ad_nc", "ad_nc", True)
    assert Path(found["report"]).is_file()
    assert not re.findall(r"\| +(torch|ray|mlflow|optuna|sklearn|SimpleITK)$", status.stderr, re.MULTILINE)


def test_signals_lose_no_trial_and_leave_nothing_behind(imported):
    ended = []
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
        with SearchProcess(imported, *QUIET, "--trials=1000", "--cpus=1") as search:
            search.run_until(lambda before=ended: len(search.trials()) > len(before))
            scratch = Path(Ledger(search.folder).links().token_file).parent
            search.run_until(search.workers)
            if number == signal.SIGKILL:
                with SearchProcess(imported, *QUIET) as rival:
                    assert rival.process.wait() == 2
                    assert "running already" in rival.output
            (os.killpg if number == signal.SIGINT else os.kill)(search.process.pid, number)
            assert search.left_behind() == []
        assert not scratch.exists()
        assert "Traceback" not in search.output
        if number != signal.SIGKILL:
            assert search.process.returncode == 128 + number
            assert "The same command continues" in search.output
        assert search.trials()[: len(ended)] == ended
        ended = search.trials()
    assert [(trial.number, trial.reason) for trial in ended] == [(n + 1, None) for n in range(len(ended))]


def test_a_cluster_outlives_a_lost_node_and_uses_one_that_joins(imported):
    with cluster() as nodes:
        nodes.start_head()
        options = (*QUIET, f"--address={nodes.address}", "--trials=8", "--set=epochs=30", "--no-prune")

        def refusal(*extra, **variables):
            with SearchProcess(
                imported, *options, *extra, environment=nodes.environment | variables
            ) as refused:
                assert refused.process.wait() == 2
                return refused.output

        assert "needs its token" in refusal(RAY_AUTH_TOKEN="another")
        assert "A trial needs 1 CPU" in refusal("--wait=1s")
        first = nodes.start_worker()
        release = imported.parent / "other" / "adtune-99.dist-info"
        release.mkdir(parents=True)
        (release / "METADATA").write_text("Name: adtune\nVersion: 99\n")
        path = os.pathsep.join([str(release.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
        assert "the driver has 99" in refusal(PYTHONPATH=path)

        with SearchProcess(imported, *options, "--wait=5m", environment=nodes.environment) as search:
            search.run_until(search.trials)
            kill_tree(first)
            search.run_until(lambda: nodes.waiting_places() > 2)  # An autoscaler would add nodes for them.
            assert len(search.trials()) < 8
            nodes.start_worker()
            search.finish()
    assert [(trial.number, trial.state) for trial in search.trials()] == [
        (n + 1, "complete") for n in range(8)
    ]


def test_an_address_where_nothing_answers_is_refused(imported):
    with SearchProcess(imported, *QUIET, f"--address=127.0.0.1:{free_port()}") as search:
        assert search.process.wait() == 2
        assert "No Ray cluster answers" in search.output


@pytest.mark.parametrize("given", [["depth"], ["depth="], ["=4"], ["depth=3", "Depth=4"]])
def test_a_malformed_set_is_refused(given):
    with pytest.raises(InputError, match="--set"):
        parse_overrides(given)
