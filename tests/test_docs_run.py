"""Every command and Python block of the docs is run, page by page and in order, at a tiny size.

A page's examples run in a folder of their own, which holds the files that they name (fixtures/manual.py).
"""

import shlex
import shutil
from contextlib import chdir
from urllib.request import urlopen

import pytest
import typer

import adtune.api.demo  # Now, so that it does not keep the shrunk functions for good.
from adtune.api.dashboard import Dashboard
from adtune.api.import_cohort import import_cohort
from adtune.api.phantom import phantom
from adtune.api.reproduce import reproduce
from adtune.api.search import search, sharing_ray
from adtune.cli.main import app
from adtune.papers.published import published_rows
from tests.support.manual import PAGES, examples_in, write_inputs

# What these need is not at hand, so test_docs.py only parses them. Any other example is run.
NOT_RUN = {
    "adtune search --task ad_nc --gpus 1": "a GPU",
    "adtune search --task ad_nc --address head:6379": "a cluster",
    "adtune search --task mci_nc --address auto": "a cluster",
    "adtune search --task mci_nc --workspace /data/workspace": "a cluster's job",
    "adtune search --task mci_nc --tracking-uri http://127.0.0.1:5000": "a shared MLflow server",
}
EXAMPLES = {page.stem: examples_in(page.read_text("utf-8")) for page in PAGES}
TO_RUN = {
    page: runnable
    for page, examples in EXAMPLES.items()
    if (runnable := [each for each in examples if each.text not in NOT_RUN])
}


def shrink(patcher):
    """Fewer subjects, voxels, trials, epochs and rows, beneath the command line and the API alike."""

    def small_phantom(out, **options):
        return phantom(out, **options | {"per_class": 8, "voxel_size": 10})

    def small_import(tables, *, cv_per_class=None, **options):
        return import_cohort(tables, cv_per_class=cv_per_class and min(cv_per_class, 12), **options)

    def short_search(task, *, set=None, **options):
        return search(task, set=dict(set or {}) | {"epochs": 1}, **options | {"trials": 1})

    def short_reproduce(*paper, set=None, **options):
        # 10 mm voxels have room for three blocks.
        return reproduce(*paper, set=dict(set or {}) | {"epochs": 1, "depth": 3}, **options)

    for module in ("adtune.api.phantom", "adtune.api.demo"):
        patcher.setattr(f"{module}.phantom", small_phantom)
    for module in ("adtune.api.search", "adtune.api.demo"):
        patcher.setattr(f"{module}.search", short_search)
    patcher.setattr("adtune.api.import_cohort.import_cohort", small_import)
    patcher.setattr("adtune.api.reproduce.reproduce", short_reproduce)
    patcher.setattr("adtune.api.reproduce.published_rows", lambda *chosen: published_rows(*chosen)[:1])


def visit_and_stop(served):
    """In place of serving until Ctrl-C."""
    try:
        with urlopen(served.runs_page, timeout=60) as page:
            assert b"MLflow" in page.read()
    finally:
        served.stop()


def follow(page):
    import mlflow  # Only now that its telemetry is off.

    names = {}
    for example in TO_RUN[page]:
        print(f"$ {example.text}")
        if example.is_python:
            try:
                exec(compile(example.text, page, "exec"), names)
            finally:
                mlflow.set_tracking_uri(None)  # An example sets it for the whole process.
        else:
            arguments = shlex.split(example.text)[1:]
            assert not typer.main.get_command(app).main(arguments, standalone_mode=False)


@pytest.fixture(scope="module")
def reader(small_phantom, fresh_phantom, tmp_path_factory):
    """The folder of someone who has followed the README."""
    folder = tmp_path_factory.mktemp("reader")
    write_inputs(folder, small_phantom, fresh_phantom)
    with pytest.MonkeyPatch.context() as patcher, sharing_ray():
        patcher.delenv("ADTUNE_WORKSPACE", raising=False)
        patcher.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patcher.setattr(Dashboard, "wait", visit_and_stop)
        shrink(patcher)
        with chdir(folder):
            follow("README")
        yield folder


def test_the_readme_leads_to_a_winner_and_its_report(reader):
    found = adtune.status(workspace=reader / "adtune-workspace")
    assert found.best.number == 1
    assert found.report.is_file()


@pytest.mark.parametrize("page", [page for page in TO_RUN if page != "README"])
def test_a_page_can_be_followed(page, reader, tmp_path):
    # A page that imports a cohort starts without one. The others take up where the README left off.
    imports = any("adtune import" in each.text or "import_cohort(" in each.text for each in TO_RUN[page])
    left_out = shutil.ignore_patterns("adtune-workspace") if imports else None
    with chdir(shutil.copytree(reader, tmp_path / "reader", ignore=left_out)):
        follow(page)


def test_what_is_not_run_is_still_in_the_docs():
    assert NOT_RUN.keys() <= {each.text for examples in EXAMPLES.values() for each in examples}
