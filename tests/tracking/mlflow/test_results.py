"""What MLflow holds of a really trained search once it has been evaluated."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest

import adtune
from adtune.evaluation.stored_tests import external_tests
from adtune.evaluation.summary import summarise
from adtune.tracking.mlflow.destination import WORKSPACE_STORE, save_destination
from adtune.tracking.mlflow.mirror import synchronise
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger, write_ledger

ONLY_LOOPBACK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$0" "$@"']


@pytest.fixture(scope="module")
def evaluated(trained_once, fresh_phantom, tmp_path_factory):
    """The workspace, moved between its test and a second opening, and the test's result."""
    first = shutil.copytree(trained_once, tmp_path_factory.mktemp("evaluated") / "first")
    ledger = open_ledger(open_workspace(first))
    ledger.save_nested_predictions(np.full((len(ledger.search.subjects), 2), 0.5))
    adtune.report(workspace=first)
    adtune.evaluate(on=fresh_phantom / "cohort.csv", workspace=first)
    save_destination(ledger, WORKSPACE_STORE)
    sealed = adtune.evaluate(workspace=first).predictions[0].scans
    adtune.predict(sealed, workspace=first)
    moved = first.rename(first.with_name("moved"))
    return open_workspace(moved), adtune.evaluate(workspace=moved)


@pytest.fixture
def uri(evaluated):
    return f"sqlite:///{evaluated[0].root}/mlflow/mlflow.db"


def test_the_corrected_score_heads_the_search_and_the_test_has_one_run(evaluated, uri):
    workspace, evaluation = evaluated
    client = mlflow.MlflowClient(uri, uri)
    runs = {run.info.run_name.removesuffix(" (synthetic)"): run for run in client.search_runs(["1"])}
    [(name, external)] = external_tests(open_ledger(workspace)).items()
    assert runs.pop(f"ad_nc external {name}").data.metrics["external_auc"] == external.metrics["auc"]
    assert {name: run.info.status for name, run in runs.items()} == dict.fromkeys(
        ["ad_nc", "ad_nc trial 1", "ad_nc final test"], "FINISHED"
    )
    search, test, summary = (
        runs["ad_nc"],
        runs["ad_nc final test"],
        summarise(workspace, open_ledger(workspace)),
    )
    assert search.data.tags["mlflow.note.content"] == summary.verdict
    assert search.data.metrics["corrected_balanced_accuracy"] == summary.corrected.balanced_accuracy
    assert search.data.metrics["corrected_auc_low"] == summary.corrected.auc_low
    assert search.data.metrics["nested_auc"] == 0.5
    assert "Nested: 0.500" in (open_ledger(workspace).folder / "report.html").read_text("utf-8")
    assert [artifact.path for artifact in client.list_artifacts(search.info.run_id)] == ["report.html"]
    assert test.data.metrics["test_auc"] == evaluation.metrics["auc"]
    assert test.data.metrics["test_openings"] == 2
    assert len(client.search_model_versions()) == 1


def test_a_search_that_only_time_limits_is_finished_though_trials_were_under_way(trained):
    workspace = open_workspace(trained)
    ledger = open_ledger(workspace)
    ledger = write_ledger(ledger.folder, replace(ledger.search, trials=None))
    ledger.start_trial(2, ledger.trial(1).params)
    summarise(workspace, ledger)
    synchronise(workspace, WORKSPACE_STORE, [ledger.search.name])
    runs = mlflow.MlflowClient(f"sqlite:///{trained}/mlflow/mlflow.db").search_runs(["1"])
    statuses = {run.info.run_name.removesuffix(" (synthetic)"): run.info.status for run in runs}
    assert statuses == {"ad_nc": "FINISHED", "ad_nc trial 1": "FINISHED", "ad_nc trial 2": "KILLED"}


def test_the_registered_model_gives_the_final_tests_numbers_from_raw_files(evaluated, uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    model = mlflow.pyfunc.load_model("models:/adtune-ad_nc@final")
    subjects = evaluated[1].predictions
    paths = [subject.scans[0] for subject in subjects]
    expected = [{"label": subject.label, **subject.probabilities} for subject in subjects]
    for given in (paths, pd.DataFrame({"path": paths})):
        assert model.predict(given).to_dict("records") == expected


def test_no_file_of_the_store_names_a_subject_or_a_scan(evaluated):
    workspace = evaluated[0]
    files = [path for path in (workspace.root / "mlflow").rglob("*") if path.is_file()]
    assert {"mlflow.db", "report.html", "weights.safetensors"} <= {path.name for path in files}
    assert "trained.npy" not in {path.name for path in files}
    stored = b"".join(path.read_bytes() for path in files)
    assert b"SYN1N" not in stored  # The external cohort
    for scan in load_cohort(workspace).scans:
        assert not any(secret.encode() in stored for secret in (scan.subject, scan.source, scan.digest))


def test_rebuilding_and_serving_the_store_stays_on_loopback_and_ends_with_the_command(
    evaluated, tmp_path, running
):
    if not all(map(shutil.which, ("strace", "unshare", "ip"))) or subprocess.call([*ONLY_LOOPBACK, "true"]):
        pytest.skip("needs strace, ip and network namespaces")
    workspace = shutil.copytree(evaluated[0].root, tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow"))
    trace = tmp_path / "trace"
    command = [*ONLY_LOOPBACK, "strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto,sendmmsg"]
    command += ["-o", trace, sys.executable, "-m", "adtune", "dashboard", "--json", "--workspace", workspace]
    # MLflow would turn its telemetry off by itself on seeing pytest's or CI's variables.
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    with running(command, env=environment, stdout=subprocess.PIPE) as tracer:
        assert json.loads(tracer.stdout.readline())["mlflow"] == "http://127.0.0.1:5000"
        (dashboard,) = psutil.Process(tracer.pid).children()
        dashboard.kill()
        tracer.wait(timeout=240)  # strace waits for every process that the command started.
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text("utf-8")))
    assert addresses - {"::1"} == {"127.0.0.1"}
    assert len(list(workspace.glob("mlflow/**/MLmodel"))) == 1
