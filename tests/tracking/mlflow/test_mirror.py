"""The mirror against real MLflow stores, with ledgers written by hand."""

import random
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from adtune.errors import InputError
from adtune.tracking.mlflow.destination import WORKSPACE_STORE
from adtune.tracking.mlflow.mirror import Mirror, publish, synchronise
from adtune.workspace.searches.ledger import claiming
from adtune.workspace.searches.records import Links
from adtune.workspace.searches.redaction import report_file


def rows(workspace, query):
    database = workspace.root / "mlflow" / "mlflow.db"
    if not database.exists():
        return []
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(query).fetchall()


def statuses(workspace):
    """Of every run that was ever made, as (name, status, state), by name."""
    return rows(
        workspace,
        "SELECT name, status, value FROM runs LEFT JOIN tags ON tags.run_uuid = runs.run_uuid "
        "AND key = 'adtune.state' WHERE lifecycle_stage = 'active' ORDER BY name",
    )


def points(workspace, trial, metric):
    return rows(
        workspace,
        f"SELECT step, value FROM metrics JOIN runs USING (run_uuid) WHERE name LIKE '% trial {trial} %' "
        f"AND key LIKE '{metric}' AND lifecycle_stage = 'active' ORDER BY key, step",
    )


def dump(workspace):
    return {
        table: rows(workspace, f"SELECT * FROM {table}") for table in ("runs", "metrics", "params", "tags")
    }


def test_trials_are_mirrored_live_and_end_in_their_true_states(
    workspace, new_ledger, trial_record, report_epoch, eventually
):
    ledger = new_ledger()
    with claiming(ledger.folder), Mirror(workspace) as mirror:
        mirror.search_started(ledger, Links())
        ledger.start_trial(1, trial_record(1).params)
        assert not (workspace.root / "mlflow").exists()
        report_epoch(mirror, 1, 1, 0.5)
        assert eventually(lambda: points(workspace, 1, "auc")) == [(1, 0.5)]
        assert {status for _, status, _ in statuses(workspace)} == {"RUNNING"}

        ledger.end_trial(trial_record(1), None)
        ledger.end_trial(trial_record(2, "pruned", scores=[None, 0.4]), None)
        ledger.end_trial(trial_record(3, "failed", [], "OAS1_0002 at /scans/Mary Smith/pet.nii is bad"), None)
        ledger.start_trial(4, trial_record(4).params)

    assert statuses(workspace) == [
        ("mci_nc (synthetic)", "KILLED", None),
        ("mci_nc trial 1 (synthetic)", "FINISHED", "complete"),
        ("mci_nc trial 2 (synthetic)", "KILLED", "pruned"),
        ("mci_nc trial 3 (synthetic)", "FAILED", "failed"),
        ("mci_nc trial 4 (synthetic)", "KILLED", "interrupted"),
    ]
    assert points(workspace, 1, "auc") == [(1, 0.5), (2, 0.6), (3, 0.7)]
    assert points(workspace, 1, "fold%") == [(3, 0.6), (3, 0.7), (3, 0.8), (3, 0.9)]
    assert points(workspace, 2, "auc") == [(2, 0.4)]
    assert rows(workspace, "SELECT value FROM params WHERE key = 'depth' ORDER BY 1") == list(zip("1234"))
    assert rows(workspace, "SELECT DISTINCT value FROM tags WHERE key = 'mlflow.parentRunId'") == rows(
        workspace, "SELECT run_uuid FROM runs WHERE name = 'mci_nc (synthetic)'"
    )
    assert rows(workspace, "SELECT value FROM tags WHERE key = 'adtune.reason'") == [
        ("[subject] at [path] is bad",)
    ]
    stored = (workspace.root / "mlflow" / "mlflow.db").read_bytes()
    assert b"OAS1" not in stored
    assert b"Smith" not in stored

    before = dump(workspace)
    publish(workspace, ledger)
    assert dump(workspace) == before


DRIVER = """
import sys
from adtune.tracking.mlflow.mirror import Mirror
from adtune.tuning.search.listeners import EpochReport
from adtune.workspace.searches.ledger import open_ledger
from adtune.workspace.root import open_workspace

workspace = open_workspace(sys.argv[1])
mirror = Mirror(workspace)
mirror.search_started(open_ledger(workspace), None)
for trial, score in ((1, 0.5), (2, 0.123)):
    report = EpochReport(epoch=1, epochs=3, score=score, loss=1.0, learning_rate=1, scan_steps=1, seconds=1)
    mirror.epoch_ended(trial, report)
sys.stdin.read()
"""


def test_a_killed_driver_leaves_nothing_running_and_its_trials_continue(
    workspace, new_ledger, trial_record, running, eventually
):
    ledger = new_ledger()
    for number in (1, 2):
        ledger.start_trial(number, trial_record(number).params)
    with running([sys.executable, "-c", DRIVER, workspace.root], stdin=subprocess.PIPE) as driver:
        eventually(lambda: points(workspace, 2, "auc"))
        (writer,) = psutil.Process(driver.pid).children()
        driver.kill()
        eventually(lambda: not writer.is_running() or writer.status() == psutil.STATUS_ZOMBIE)
    assert [status for _, status, _ in statuses(workspace)] == ["KILLED"] * 3

    # The first goes on as it began. The second takes another course, as it may on another device.
    for number in (1, 2):
        ledger.end_trial(trial_record(number), None)
    publish(workspace, ledger)
    assert points(workspace, 1, "auc") == points(workspace, 2, "auc") == [(1, 0.5), (2, 0.6), (3, 0.7)]
    assert rows(workspace, "SELECT name FROM runs WHERE lifecycle_stage = 'deleted'") == [
        ("mci_nc trial 2 (synthetic)",)
    ]


def test_updates_that_are_cut_off_at_random_add_up_to_one_and_a_deleted_run_returns(
    workspace, new_ledger, trial_record, monkeypatch
):
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    from adtune.tracking.mlflow.search_runs import SearchRuns
    from adtune.tracking.mlflow.store import open_store

    chance = random.Random(0)

    def cut_off(write):
        def then_fail(*args, **options):
            result = write(*args, **options)
            if chance.random() < 0.4:
                raise InterruptedError
            return result

        return then_fail

    ledger = new_ledger()
    for number in range(1, 7):
        ledger.end_trial(trial_record(number, "pruned" if number % 2 else "complete"), None)
    for name in ("create_run", "log_batch", "update_run_info", "set_tag"):
        monkeypatch.setattr(SqlAlchemyStore, name, cut_off(getattr(SqlAlchemyStore, name)))
    monkeypatch.chdir(workspace.root)
    cuts = 0
    while True:
        try:
            SearchRuns(workspace, WORKSPACE_STORE, ledger).update_stopped()
            break
        except InterruptedError:
            cuts += 1

    assert cuts > 5
    assert [state for _, _, state in statuses(workspace)] == [None, *["pruned", "complete"] * 3]
    assert rows(workspace, "SELECT count(*) FROM runs WHERE status != 'RUNNING'") == [(7,)]
    assert rows(workspace, "SELECT count(*) FROM metrics") == [(6 * (3 + 3 + 4),)]

    monkeypatch.undo()
    monkeypatch.chdir(workspace.root)
    before, (client, experiment) = statuses(workspace), open_store(WORKSPACE_STORE)
    client.delete_run(client.search_runs([experiment])[0].info.run_id)
    assert statuses(workspace) != before
    SearchRuns(workspace, WORKSPACE_STORE, ledger).update_stopped()
    assert statuses(workspace) == before


def test_two_searches_share_a_new_store_which_is_rebuilt_if_deleted_under_them(
    workspace, new_ledger, trial_record, report_epoch, eventually
):
    with Mirror(workspace) as first, Mirror(workspace) as second:
        for mirror, name in ((first, "a"), (second, "b")):
            ledger = new_ledger(name)
            ledger.end_trial(trial_record(1), None)
            mirror.search_started(ledger, Links())
            report_epoch(mirror, 1, 3, 0.7)
        eventually(lambda: [status for _, status, _ in statuses(workspace)].count("FINISHED") == 2)
        shutil.rmtree(workspace.root / "mlflow")
    assert [name.removesuffix(" (synthetic)") for name, _, _ in statuses(workspace)] == [
        *("a", "a trial 1", "b", "b trial 1")
    ]
    assert len(points(workspace, 1, "auc")) == 6


def test_a_copied_workspace_keeps_its_artifacts_to_itself(workspace, new_ledger, tmp_path):
    from adtune.workspace.root import Workspace

    ledger = new_ledger()
    report_file(ledger).write_text("first")
    publish(workspace, ledger)
    copy = Workspace(shutil.copytree(workspace.root, tmp_path / "copy"))
    (copy.root / "searches/mci_nc/report.html").write_text("second")
    synchronise(copy, WORKSPACE_STORE, ["mci_nc"])
    for place, text in ((workspace, "first"), (copy, "second")):
        assert [path.read_text("utf-8") for path in place.root.glob("mlflow/**/report.html")] == [text]


def test_a_server_that_never_answers_holds_up_no_epoch(
    workspace, new_ledger, report_epoch, monkeypatch, caplog
):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with Mirror(workspace, uri) as mirror:
            mirror.search_started(new_ledger(), Links())
            for epoch in range(1, 20_000):  # Many times what a pipe holds.
                report_epoch(mirror, 1, epoch, 0.5)
    (warning,) = caplog.messages
    assert f"MLflow at {uri} could not be updated (the server does not answer)" in warning


def test_a_search_stores_that_tracking_is_off(workspace, new_ledger, report_epoch):
    ledger = new_ledger()
    for uri in ("None", None):
        with Mirror(workspace, uri) as mirror:
            mirror.search_started(ledger, Links())
            report_epoch(mirror, 1, 1, 0.5)
    publish(workspace, ledger)
    assert not (workspace.root / "mlflow").exists()


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("localhost:5000", "must be an MLflow server's address"),
        ("http://localhost:port", "must be an MLflow server's address"),
        ("postgresql://user:hunter2@localhost/mlflow", "through an MLflow server"),
        ("http://user:hunter2@localhost", "MLFLOW_TRACKING_PASSWORD"),
    ],
)
def test_a_wrong_uri_is_refused_at_once_without_repeating_its_password(workspace, uri, message):
    with pytest.raises(InputError, match=message) as refusal:
        Mirror(workspace, uri)
    assert "hunter2" not in str(refusal.value)
