"""A damaged file of a search is rebuilt if it is a cache, and otherwise named."""

import re
import shutil

import numpy as np
import pytest

import adtune
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger

CACHES = [
    "baselines/*.npz",
    *(f"searches/*/{name}" for name in ("summary.json", "relevance-*", "report.html")),
]
RECORDS = [
    "search.json",
    "task.json",
    "trials/1.json",
    "trials/1.npy",
    "trials/1.safetensors",
    "tests/*",
    "external/*",
]
RECORDS = [f"searches/*/{name}" for name in (*RECORDS, "tracking.json", "unfinished/2.json", "nested/*.npy")]
DAMAGE = {
    "half": lambda content: content[: len(content) // 2],
    "empty": lambda _: b"",
    "other": lambda _: b"[1]",
}


def use(workspace, scan):
    adtune.report(workspace=workspace)
    found = adtune.status(workspace=workspace)
    return found.verdict, found.test, adtune.predict(scan, workspace=workspace)


@pytest.fixture(scope="module")
def study(trained_once, fresh_phantom, tmp_path_factory):
    workspace = shutil.copytree(trained_once, tmp_path_factory.mktemp("study") / "workspace")
    ledger = open_ledger(open_workspace(workspace))
    ledger.start_trial(2, {"depth": 3})
    ledger.save_nested_predictions(np.full((24, 2), 0.5))
    adtune.evaluate(workspace=workspace)
    adtune.evaluate(on=fresh_phantom / "cohort.csv", workspace=workspace)
    scan = min(fresh_phantom.glob("scans/*"))
    return workspace, scan, use(workspace, scan)


def damaged(study, tmp_path, patterns, damage):
    workspace = shutil.copytree(study[0], tmp_path / "workspace")
    files = [next(workspace.glob(pattern)) for pattern in patterns]
    for file in files:
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    return workspace, files


@pytest.mark.parametrize("damage", DAMAGE)
def test_caches_are_rebuilt(study, tmp_path, damage):
    workspace, files = damaged(study, tmp_path, CACHES, damage)
    assert adtune.status(workspace=workspace).verdict == study[2][0]
    assert use(workspace, study[1]) == study[2]
    assert all(
        file.stat().st_size > 0.9 * (study[0] / file.relative_to(workspace)).stat().st_size for file in files
    )


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", [*RECORDS, "openings/*.json"])
def test_records_are_named(study, tmp_path, pattern, damage):
    workspace, [file] = damaged(study, tmp_path, [pattern], damage)
    with pytest.raises(adtune.InputError, match=re.escape(f"{file} is damaged")):
        adtune.status(workspace=workspace)
        adtune.predict(study[1], workspace=workspace)
        adtune.evaluate(workspace=workspace)


def test_a_damaged_search_does_not_cost_another_its_result(study, tmp_path, caplog):
    workspace = shutil.copytree(study[0], tmp_path / "workspace")
    (workspace / "searches" / "broken").mkdir()
    (workspace / "searches" / "broken" / "search.json").write_text("{")
    assert adtune.status("ad_nc", workspace=workspace).other_searches == 1
    assert "broken/search.json is damaged" in caplog.text
