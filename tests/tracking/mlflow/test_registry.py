"""Whose registered model is whose, with really trained searches and real stores."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
import pytest
from typer.testing import CliRunner

import adtune
from adtune.cli.main import app
from adtune.tracking.mlflow.destination import WORKSPACE_STORE, save_destination
from adtune.tracking.mlflow.model_names import OWNER_TAG
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger, write_ledger

USUAL = "models:/adtune-ad_nc@final"


@pytest.fixture
def shared(tmp_path):
    return f"sqlite:///{tmp_path}/shared/mlflow.db"


@pytest.fixture
def weak(imported_once, train, tmp_path):
    """A workspace whose one trial has learnt nothing, so that the next one leads."""
    workspace = shutil.copytree(imported_once, tmp_path / "weak")
    train(workspace, epochs=1, learning_rate=1e-6)
    return workspace


@pytest.fixture
def extend(train):
    def add_trial(workspace, **changes):
        """The search keeps its id, which ``train`` draws anew."""
        search = ledger_of(workspace).search
        write_ledger(train(workspace, **changes).folder, search)

    return add_trial


def ledger_of(workspace):
    return open_ledger(open_workspace(workspace))


def evaluate(workspace, store, trial=None):
    """The URI and the weights of the model that was tested."""
    save_destination(ledger_of(workspace), store)
    test = adtune.evaluate(trial=trial, workspace=workspace)
    return test.mlflow_model, ledger_of(workspace).weights_file(test.trial).read_bytes()


def weights_at(store, uri):
    name, _, alias = uri.removeprefix("models:/").partition("@")
    client = mlflow.MlflowClient(store, store)
    if alias:
        version = client.get_model_version_by_alias(name, alias)
    else:
        version = client.get_model_version(*name.split("/"))
    return next(Path(urlsplit(version.source).path).rglob("weights.safetensors")).read_bytes()


def forget_owners(store, *workspaces):
    """As adtune 0.2.0 left them."""
    mlflow.MlflowClient(store, store).delete_registered_model_tag("adtune-ad_nc", OWNER_TAG)
    for workspace in workspaces:
        (ledger_of(workspace).folder / "registration.json").unlink()


def test_two_workspaces_that_race_get_a_model_each_and_keep_it(trained, weak, extend, shared):
    with ThreadPoolExecutor() as pool:
        tested = list(pool.map(evaluate, (trained, weak), [shared] * 2))
    assert USUAL in dict(tested)
    assert len(dict(tested)) == 2

    extend(weak)
    again = evaluate(weak, shared, trial=2)
    assert again[0] == tested[1][0]
    for uri, weights in (tested[0], again, evaluate(weak, shared, trial=1)):
        assert weights_at(shared, uri) == weights
    output = CliRunner().invoke(app, ["evaluate", "--workspace", str(weak)]).output
    assert f"Registered in MLflow as {again[0]}" in output


def test_a_copy_gets_its_own_model_and_a_moved_workspace_keeps_its(weak, extend, shared, tmp_path):
    assert evaluate(weak, shared)[0] == USUAL
    copy, moved = shutil.copytree(weak, tmp_path / "copy"), weak.rename(tmp_path / "moved")
    extend(moved)
    extend(copy, epochs=5)
    tested = [evaluate(workspace, shared, trial=2) for workspace in (moved, copy)]
    assert tested[0][0] == USUAL != tested[1][0]
    for uri, weights in tested:
        assert weights_at(shared, uri) == weights


def test_a_model_without_a_tag_stays_with_the_search_that_registered_it(trained, weak, extend, shared):
    first = evaluate(weak, shared)
    forget_owners(shared, weak)
    assert evaluate(trained, shared)[0] != USUAL
    assert weights_at(shared, USUAL) == first[1]
    extend(weak)
    assert evaluate(weak, shared, trial=2) == (USUAL, weights_at(shared, USUAL))


def test_a_model_that_two_searches_already_share_is_left_as_it_is(trained, weak, shared):
    evaluate(trained, shared)
    uri, weights = evaluate(weak, shared)
    client = mlflow.MlflowClient(shared, shared)
    theirs = client.get_model_version(uri.removeprefix("models:/").removesuffix("@final"), "1")
    version = client.create_model_version("adtune-ad_nc", theirs.source, theirs.run_id)
    client.set_registered_model_alias("adtune-ad_nc", "final", version.version)
    forget_owners(shared, trained)

    own_uri, own_weights = evaluate(trained, shared)
    assert (weights_at(shared, own_uri), weights_at(shared, USUAL)) == (own_weights, weights)


def test_a_remade_search_has_the_usual_name_in_the_workspace_and_the_old_model_is_kept(trained, train):
    store = f"sqlite:///{trained}/mlflow/mlflow.db"
    _, old = evaluate(trained, WORKSPACE_STORE)
    shutil.rmtree(trained / "searches" / "ad_nc")
    train(trained, epochs=1)
    assert evaluate(trained, WORKSPACE_STORE) == (USUAL, weights_at(store, USUAL))
    usual, earlier = sorted(
        each.name for each in mlflow.MlflowClient(store, store).search_registered_models()
    )
    assert weights_at(store, f"models:/{earlier}@final") == old
    assert weights_at(store, f"models:/{usual}/1") != old
