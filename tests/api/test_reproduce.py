import csv
import logging
import shutil
import sys
from logging.handlers import BufferingHandler

import pytest
import timm
import torch

import adtune
from adtune.errors import RunError
from adtune.papers.published import published_rows
from adtune.tasks import TASKS
from adtune.tuning.ray.shared_runtime import sharing_ray
from adtune.tuning.search.continuing import new_record
from adtune.tuning.search.listeners import Listener
from adtune.tuning.space.files import load_space
from adtune.workspace.cohorts.store import load_cohort
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import search_folder, write_ledger
from adtune.workspace.searches.records import TrialRecord

# The small phantom's grid has room for three blocks.
SMALL = {"epochs": 1, "depth": 3, "slice_step": 7, "trained_stages": 1}
# Each row starts a worker, which takes longer than its training, so four stand for the 24.
ROWS = [("ad_mci", "box"), ("ad_mci", "median"), ("ad_mci", "2d"), ("ad_nc", "3d")]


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
    """Rows of two tasks: interrupted after two, continued, and then asked for again."""
    folder = tmp_path_factory.mktemp("reproduce")
    weights = folder / "stand_in.pth"
    workspace = shutil.copytree(imported_once, folder / "workspace")
    options = {
        "set": SMALL | {"weights": str(weights), "backbone": "test_resnet"},
        "tracking_uri": "none",
        "workspace": workspace,
    }
    torch.save(timm.create_model("test_resnet").state_dict(), weights)
    watchers = [Watcher(stop_at=2), Watcher(), Watcher()]
    rows = [row for row in published_rows() if (row.task, row.variant) in ROWS]
    with sharing_ray(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("adtune.api.reproduce.published_rows", lambda paper, task: rows)
        with pytest.raises(KeyboardInterrupt):
            adtune.reproduce(listeners=watchers[:1], **options)
        log, notices = logging.getLogger("adtune"), BufferingHandler(100)
        patch.setattr(log, "handlers", [notices])
        log.setLevel(logging.INFO)
        results = [adtune.reproduce(listeners=[watcher], **options) for watcher in watchers[1:]]
        log.setLevel(logging.NOTSET)
    return results, [watcher.started for watcher in watchers], [each.getMessage() for each in notices.buffer]


def test_the_estimate_and_the_links_are_given_once(run):
    openings = [" ".join(notice.split()[:2]) for notice in run[2] if "no effect" not in notice]
    assert openings == ["2 of", "Row 1", "Ray dashboard:", "Row 2", "Scoring the"]


def test_each_row_is_trained_once_and_the_test_set_opened_once(run):
    (first, again), trained, _ = run
    assert trained == [2, 2, 0]
    assert again.rows == first.rows
    assert {row.openings for row in again.rows} == {1}


def test_rows_stand_beside_the_published_figures(run):
    rows = {row.variant: row for row in run[0][0].rows}
    assert list(rows) == ["box", "median", "2d", "3d"]
    assert rows["box"].published["BalancedAccuracy"] == 0.6856
    assert sum(map(sum, rows["box"].metrics["confusion"])) == 24
    assert sum(map(sum, rows["box"].test["confusion"])) == 6
    assert sum(map(sum, rows["2d"].slice_metrics["confusion"])) == 24 * 2
    assert "stand-in" in rows["2d"].note
    assert rows["3d"].note is None


def test_every_saved_table_says_that_the_cohort_is_not_adni(run):
    result = run[0][0]
    assert len(result.files) == 3 * 5
    for path in result.files:
        assert "synthetic, not ADNI" in path.read_text("utf-8")
    files = {path.name: path for path in result.files}
    with files["filters-ad_mci.csv"].open(newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["Variant"], first["Measure"], first["Published"]) == ("box", "SEN", "0.6702")
    assert float(first["CV"]) == result.rows[0].metrics["SEN"]
    assert r"stand\_in.pth" in files["2d-3d-ad_mci.tex"].read_text("utf-8")
    assert "slice_step" in files["2d-3d-ad_mci.csv"].read_text("utf-8")
    assert "slice_step" not in files["filters-ad_mci.csv"].read_text("utf-8")
    assert len(result.filters[0].differences) == 1


def test_a_failed_row_holds_up_no_other_opens_nothing_and_is_tried_again(imported, monkeypatch):
    home, tried = open_workspace(imported), []

    def run_out_of_memory(task, *, name, **options):
        assert not search_folder(home, name).exists()
        tried.append(name)
        space = load_space("quick", task)
        record = new_record(name, load_cohort(home), TASKS[task], space, metric="auc", seed=0, prune=False)
        failed = TrialRecord(number=1, state="failed", params={}, epochs=0, score=None, reason="no memory")
        write_ledger(search_folder(home, name), record).end_trial(failed, None)
        raise RunError("Every trial has failed")

    monkeypatch.setattr("adtune.api.reproduce.search", run_out_of_memory)
    for _ in range(2):
        with pytest.raises(RunError, match=r"4 of 4 rows have no result:\n.*box.*no memory"):
            adtune.reproduce("filters", task="ad_nc", set=SMALL, workspace=imported)
    assert len(tried) == 8
    assert not (imported / "openings").exists()


@pytest.fixture
def quick_rows(train, monkeypatch):
    """Two filters for each task, trained without Ray. Gives the names of the rows that were trained."""
    trained = []

    def train_row(task, *, name, workspace, **options):
        if not search_folder(open_workspace(workspace), name).exists():
            trained.append(name)
            train(workspace, name, task, epochs=1)

    monkeypatch.setattr("adtune.api.reproduce.search", train_row)
    monkeypatch.setattr("adtune.api.reproduce.published_rows", lambda *chosen: published_rows(*chosen)[:2])
    return trained


@pytest.mark.parametrize("name", ["filters-ad_nc.tex", "filters-ad_nc-differences.md", "filters-ssim.csv"])
def test_a_users_table_is_refused_before_any_training(imported, quick_rows, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(adtune.InputError, match=f"{name} exists already"):
        adtune.reproduce("filters", task="ad_nc", set=SMALL, out=tmp_path, workspace=imported)
    assert ((tmp_path / name).read_text(), quick_rows) == ("mine", [])


def test_tables_are_written_again_unchanged_and_replaced_only_by_force(imported, quick_rows, tmp_path):
    options = {"task": "ad_nc", "set": SMALL, "out": tmp_path / "tables", "workspace": imported}
    first = adtune.reproduce("filters", **options).files[0]
    original = first.read_bytes()
    adtune.reproduce("filters", **options)
    first.write_text("edited")
    with pytest.raises(adtune.InputError, match="exists already"):
        adtune.reproduce("filters", **options)
    assert first.read_text() == "edited"
    adtune.reproduce("filters", **options, force=True)
    assert first.read_bytes() == original

    own = adtune.reproduce("filters", **options | {"out": None}).files[0]
    adtune.reproduce("filters", **options | {"task": "ad_mci"})  # It shares the table of SSIM.
    adtune.reproduce("filters", **options | {"out": None})
    assert "Times opened: 2" in own.read_text("utf-8")


def test_a_file_that_appears_during_training_costs_no_opening(imported, quick_rows, tmp_path, monkeypatch):
    train_row = sys.modules["adtune.api.reproduce"].search

    def train_and_write(*arguments, **options):
        train_row(*arguments, **options)
        (tmp_path / "filters-ad_nc.csv").write_text("mine")

    monkeypatch.setattr("adtune.api.reproduce.search", train_and_write)
    for _ in range(2):  # The second time, the rows are trained and only their test is left.
        with pytest.raises(adtune.InputError, match="exists already"):
            adtune.reproduce("filters", task="ad_nc", set=SMALL, out=tmp_path, workspace=imported)
    assert len(quick_rows) == 2
    assert not (imported / "openings").exists()


def test_a_task_with_too_few_subjects_is_refused_before_any_training(tmp_path):
    phantom = adtune.phantom(tmp_path / "scans", per_class={"AD": 7, "NC": 7}, voxel_size=10)
    adtune.import_cohort(phantom.table, workspace=tmp_path / "workspace")
    with pytest.raises(adtune.InputError, match="ad_mci_nc cannot be run: it needs 5 MCI"):
        adtune.reproduce("filters", set=SMALL, workspace=tmp_path / "workspace")
    assert not (tmp_path / "workspace" / "searches").exists()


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
        adtune.reproduce(paper, set=changes, task="ad_mci", workspace=imported)
    assert not (imported / "searches").exists()
