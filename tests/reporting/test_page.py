"""Reports of really trained searches, read in a real browser."""

import csv
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import adtune
from adtune.evaluation.summary import summarise
from adtune.metrics import score
from adtune.reporting.content import load_content
from adtune.reporting.tables import cohort_table
from adtune.tasks import TASKS
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger
from adtune.workspace.searches.records import TrialRecord

HOSTILE = "<img src=x onerror=alert(1)></td><script>alert(2)</script>{{7*7}}"
FIGURES = {"baselines", "progress", "importance", "curves", "confusion", "roc", "calibration", "relevance"}


def import_changed(small_phantom, folder, change):
    with (small_phantom / "cohort.csv").open() as file:
        rows = [change(index, row) for index, row in enumerate(csv.DictReader(file))]
    with (folder / "table.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    adtune.import_cohort(folder / "table.csv", images=small_phantom, workspace=folder / "workspace")
    return folder / "workspace"


def failure(number, reason):
    return TrialRecord(
        number=number, state="failed", params={"depth": 1}, epochs=0, score=None, reason=reason
    )


@pytest.fixture(scope="module")
def full(small_phantom, train, tmp_path_factory):
    """Twelve trials, of which the first is really trained, on a cohort with hostile ids and sites."""

    def hostile(index, row):
        return row | {"subject": f"<script>{index}</script>", "site": HOSTILE if index % 2 else "=1+1"}

    folder = tmp_path_factory.mktemp("full")
    workspace = import_changed(small_phantom, folder, hostile)
    ledger, chance = train(workspace), np.random.default_rng(0)
    labels = np.array(ledger.search.labels)
    for number in range(2, 12):
        predictions = chance.dirichlet([1, 1], (3, len(labels)))
        scores = [score("auc", labels, epoch) for epoch in predictions]
        params = {"learning_rate": 10.0 ** -(number % 7), "backbone": HOSTILE if number % 2 else "plain"}
        params["weights"] = f"/home/smith/net-{number % 2}.safetensors"
        record = replace(failure(number, None), state="pruned" if number % 3 else "complete", params=params)
        record = replace(record, epochs=3, score=scores[-1], scores=scores, losses=[1e30, 0.6, 0.5])
        ledger.end_trial(record, predictions)
    ledger.end_trial(failure(12, f"<b>{ledger.search.subjects[0]} is bad\nat /scans/smith.nii"), None)
    written = adtune.report(workspace=workspace, out=folder / "sent.html", figures=folder / "figures")
    return workspace, written


def column(page, index):
    return page.locator(f"table.sortable td:nth-child({index})").all_inner_texts()


def test_it_leads_with_the_corrected_verdict_and_loads_nothing(full, page):
    workspace, written = full
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(written.path.as_uri())

    summary = summarise(open_workspace(workspace), open_ledger(open_workspace(workspace)))
    assert page.locator("main p").first.inner_text() == summary.verdict
    assert page.locator(".number").first.inner_text() == f"{summary.corrected.balanced_accuracy:.3f}"
    assert "synthetic" in page.title()
    assert "weighted" not in page.inner_text("#methods")
    assert adtune.cohort(workspace=workspace).fingerprint in page.inner_text("#methods")
    assert all(page.locator(f"#figure-{name} svg").bounding_box()["height"] > 100 for name in FIGURES)
    assert [url for url in requested if not url.startswith("data:")] == [written.path.as_uri()]
    assert complaints == []


def test_hostile_text_stays_text_and_no_subject_or_path_is_named(full, page):
    workspace, written = full
    page.goto(written.path.as_uri())
    assert page.locator("script").count() == 1
    assert page.locator("img, td b").count() == 0
    assert HOSTILE in page.inner_text("#winner")
    assert HOSTILE in page.inner_text("#leaderboard")
    text = page.text_content("html")
    assert "<b>[subject] is bad" in text
    assert "net-1.safetensors" in text and "smith" not in text
    assert not any(f"<script>{index}</script>" in text for index in range(45))
    assert str(workspace) not in written.path.read_text(encoding="utf-8")


def test_the_leaderboard_sorts_by_number_and_keeps_undefined_scores_last(full, page):
    page.goto(full[1].path.as_uri())
    assert column(page, 2)[0] == "winner"
    page.get_by_role("button", name="Trial", exact=True).click()
    assert column(page, 1) == [str(number) for number in range(1, 13)]
    for descending in (False, True):
        page.get_by_role("button", name="AUC", exact=True).click()
        *scores, last = column(page, 3)
        assert (scores, last) == (sorted(scores, key=float, reverse=descending), "undefined")


def test_figures_export_as_svg_that_says_synthetic_from_the_page_and_the_command(full, page):
    written = full[1]
    page.goto(written.path.as_uri())
    with page.expect_download() as download:
        page.click("#figure-roc .export")
    assert download.value.suggested_filename == "ad_nc-roc.svg"
    assert {path.name for path in written.figures} == {f"ad_nc-{name}.svg" for name in FIGURES}
    for path in (download.value.path(), *written.figures):
        svg = ElementTree.parse(path).getroot()
        assert svg.tag == "{http://www.w3.org/2000/svg}svg"
        assert "synthetic data" in "".join(svg.itertext())


def test_copies_get_the_permissions_of_any_new_file(full, tmp_path):
    (tmp_path / "usual").touch()
    written = full[1]
    assert {path.stat().st_mode for path in (written.path, *written.figures)} == {
        (tmp_path / "usual").stat().st_mode
    }


def test_it_is_the_same_without_the_test_subjects_scans(full, tmp_path):
    from adtune.workspace.cohorts.store import load_cohort

    workspace = shutil.copytree(full[0], tmp_path / "copy")
    cohort = load_cohort(open_workspace(workspace))
    for scan in cohort.task(TASKS["ad_nc"], "test").scans:
        cohort.path(scan).unlink()
    for cached in workspace.glob("searches/ad_nc/relevance*"):
        cached.unlink()
    assert adtune.report(workspace=workspace).path.read_bytes() == full[1].path.read_bytes()


def test_one_2d_trial_of_three_classes_without_demographics(small_phantom, train, tmp_path, page):
    def bare(index, row):
        return {name: row[name] for name in ("subject", "diagnosis", "path")}

    workspace = import_changed(small_phantom, tmp_path, bare)
    train(workspace, "three", "ad_mci_nc", epochs=1, model="cnn2d", emphasis=2)
    page.goto(adtune.report(workspace=workspace).path.as_uri())
    assert page.inner_text("h1") == "AD vs MCI vs NC"
    assert page.locator("#cohort tbody tr").last.inner_text().split("\t") == [
        "All",
        "36",
        "36",
        *["not given"] * 3,
    ]
    assert page.locator("#figure-roc text", has_text="AUC").count() == 3
    text = page.inner_text("main")
    assert "The only complete trial" in text
    assert "not corrected for selection" in text and ", corrected" not in text and "Tsamardinos" not in text
    assert "counted by slice" in text
    assert "raised to the power 2." in text and "shapes these maps too" in text
    assert "Parameter importance needs at least" in text
    assert not {"nan", "None"} & set(text.split())


def test_a_sex_that_is_coded_by_number_is_not_counted_as_male(small_phantom, train, tmp_path):
    workspace = import_changed(small_phantom, tmp_path, lambda index, row: row | {"sex": 1 + index % 2})
    ledger = train(workspace, epochs=1)
    table = cohort_table(load_content(open_workspace(workspace), ledger))
    assert {row[table.header.index("Female")].text for row in table.rows} == {"coded, not F or M"}


def test_a_search_without_a_winner_says_so_and_one_without_trials_is_refused(trained):
    ledger = open_ledger(open_workspace(trained))
    shutil.rmtree(ledger.folder / "trials")
    with pytest.raises(adtune.InputError, match="No trial of the search 'ad_nc' has ended"):
        adtune.report(workspace=trained)
    ledger.end_trial(failure(1, "out of memory"), None)
    text = adtune.report(workspace=trained).path.read_text(encoding="utf-8")
    assert "there is no winner" in text
    assert "out of memory" in text


def test_it_never_replaces_a_file_of_another_kind(trained, tmp_path):
    table = tmp_path / "cohort.csv"
    table.write_text("precious")
    for options in ({"out": table}, {"figures": table}):
        with pytest.raises(adtune.InputError, match="must name a f"):
            adtune.report(workspace=trained, **options)
    assert table.read_text("utf-8") == "precious"
