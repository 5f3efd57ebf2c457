import csv
import shutil

import pytest
import timm
import torch

import adtune
from adtune.tuning.listeners import Listener
from adtune.tuning.runtime import sharing_ray

# The small phantom's grid has room for three blocks.
QUICK = {"task": "ad_mci", "tracking_uri": "none"}
SMALL = {"epochs": 1, "depth": 3, "slice_step": 7, "trained_stages": 1}


class Watcher(Listener):
    def __init__(self, stop_at=None):
        self.started, self.stop_at = 0, stop_at

    def search_started(self, ledger, links):
        if self.started == self.stop_at:
            raise KeyboardInterrupt

    def trial_started(self, number, params):
        self.started += 1


@pytest.fixture(scope="module")
def run(imported_once, tmp_path_factory):
    """One task's six rows: interrupted after two, continued, and then asked for again."""
    folder = tmp_path_factory.mktemp("reproduce")
    weights = folder / "stand_in.pth"
    workspace = shutil.copytree(imported_once, folder / "workspace")
    options = QUICK | {
        "set": SMALL | {"weights": str(weights), "backbone": "resnet10t"},
        "workspace": workspace,
    }
    torch.save(timm.create_model("resnet10t").state_dict(), weights)
    watchers = [Watcher(stop_at=2), Watcher(), Watcher()]
    with sharing_ray():
        with pytest.raises(KeyboardInterrupt):
            adtune.reproduce(listeners=watchers[:1], **options)
        results = [adtune.reproduce(listeners=[watcher], **options) for watcher in watchers[1:]]
    return results, [watcher.started for watcher in watchers]


def test_each_row_is_trained_once_and_the_test_set_opened_once(run):
    (first, again), trained = run
    assert trained == [2, 4, 0]
    assert again.rows == first.rows
    assert {row.openings for row in again.rows} == {1}


def test_rows_stand_beside_the_published_figures(run):
    rows = {row.variant: row for row in run[0][0].rows}
    assert list(rows) == ["box", "modified_gaussian", "gaussian", "median", "3d", "2d"]
    assert rows["box"].published["BalancedAccuracy"] == 0.6856
    assert sum(map(sum, rows["box"].metrics["confusion"])) == 24
    assert sum(map(sum, rows["box"].test["confusion"])) == 6
    assert sum(map(sum, rows["2d"].slice_metrics["confusion"])) == 24 * 2
    assert "stand-in" in rows["2d"].note
    assert rows["3d"].note is None


def test_every_saved_table_says_that_the_cohort_is_not_adni(run):
    result = run[0][0]
    assert len(result.files) == 3 * 4
    for path in result.files:
        assert "synthetic, not ADNI" in path.read_text()
    files = {path.name: path for path in result.files}
    with files["filters-ad_mci.csv"].open(newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["Variant"], first["Measure"], first["Published"]) == ("box", "SEN", "0.6702")
    assert float(first["CV"]) == result.rows[0].metrics["SEN"]
    assert r"stand\_in.pth" in files["2d-3d-ad_mci.tex"].read_text()
    assert len(result.filters[0].differences) == 6


@pytest.mark.parametrize(
    ("paper", "changes", "message"),
    [
        ("filter", {}, "Did you mean 'filters'"),
        ("filters", {}, "depth of 5 is impossible"),
        ("filters", SMALL | {"filter": "box"}, "has its own 'filter'"),
        ("filters", SMALL | {"epochs": "[1, 2]"}, "single values"),
        ("2d-3d", SMALL | {"weights": "absent.pth"}, "could not be read from the file absent.pth"),
    ],
)
def test_bad_requests_are_refused_before_any_training(imported, paper, changes, message):
    with pytest.raises(adtune.InputError, match=message):
        adtune.reproduce(paper, set=changes, workspace=imported, **QUICK)
    assert not (imported / "searches").exists()
