"""A damaged database in the workspace is set aside and rebuilt."""

import random
import shutil
import sqlite3
from contextlib import closing

import mlflow
import pytest

import adtune
from adtune.tracking.mlflow.damage import set_aside_if_damaged
from adtune.tracking.mlflow.destination import WORKSPACE_STORE, save_destination
from adtune.tracking.mlflow.mirror import Mirror
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import claiming, open_ledger
from adtune.workspace.searches.records import Links


@pytest.fixture(scope="module")
def mirrored_once(trained_once, train, tmp_path_factory):
    """The search ad_nc is tested, and the search other is not."""
    folder = shutil.copytree(trained_once, tmp_path_factory.mktemp("mirrored") / "workspace")
    save_destination(open_ledger(open_workspace(folder)), WORKSPACE_STORE)
    adtune.evaluate(workspace=folder)
    save_destination(train(folder, "other", epochs=1), WORKSPACE_STORE)
    return folder


def test_any_cut_or_lost_page_is_found_and_a_sound_file_stays(mirrored_once, tmp_path):
    sound, database, chance = (
        (mirrored_once / "mlflow/mlflow.db").read_bytes(),
        tmp_path / "a.db",
        random.Random(0),
    )
    cuts = [0, 1, 100, 4096, len(sound) - 4096, *chance.sample(range(len(sound) - 4096), 20)]
    with closing(sqlite3.connect(mirrored_once / "mlflow/mlflow.db")) as connection:
        pages = [page for (page,) in connection.execute("SELECT rootpage FROM sqlite_master WHERE rootpage")]
    starts = [4096 * (page - 1) for page in (1, *chance.sample(pages, 20))]
    damaged = [sound[:cut] for cut in cuts]
    damaged += [sound[:start] + chance.randbytes(4096) + sound[start + 4096 :] for start in starts]
    for content in damaged:
        database.write_bytes(content)
        assert set_aside_if_damaged(database).read_bytes() == content
    assert len(list(tmp_path.glob("damaged-*.db"))) == len(damaged)
    database.write_bytes(sound)
    assert set_aside_if_damaged(database) is None


@pytest.mark.parametrize("command", ["dashboard", "report", "search"])
def test_a_command_says_so_and_rebuilds_every_search(command, mirrored_once, tmp_path, free_port, caplog):
    folder = shutil.copytree(mirrored_once, tmp_path / "workspace")
    database = folder / "mlflow" / "mlflow.db"
    database.write_bytes(cut := database.read_bytes()[:50_000])
    if command == "dashboard":
        adtune.dashboard(workspace=folder, port=free_port()).stop()
    elif command == "report":
        adtune.report("other", workspace=folder)
    else:
        ledger = open_ledger(open_workspace(folder), "other")
        with claiming(ledger.folder), Mirror(open_workspace(folder)) as mirror:
            mirror.search_started(ledger, Links())

    (aside,) = database.parent.glob("damaged-*")
    (warning,) = [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]
    assert f"{database} was damaged" in warning
    assert aside.name in warning
    assert aside.read_bytes() == cut
    client = mlflow.MlflowClient(f"sqlite:///{database}", f"sqlite:///{database}")
    assert client.get_model_version_by_alias("adtune-ad_nc", "final")
    assert "other trial 1 (synthetic)" in {run.info.run_name for run in client.search_runs(["1"])}
