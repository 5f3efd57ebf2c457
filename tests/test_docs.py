"""The docs' commands, spaces and links, held against the product. test_docs_run.py runs the examples."""

import re
import shlex
from importlib.util import find_spec

import pytest
import typer

from adtune.cli.main import app
from adtune.tuning.space.files import load_space
from tests.support.manual import PAGES, ROOT, Example, examples_in

COMMANDS = typer.main.get_command(app).commands


def found(pattern):
    return [
        pytest.param(page, match, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, match in enumerate(
            re.findall(pattern, page.read_text("utf-8").replace("\\\n", ""), re.MULTILINE)
        )
    ]


def test_examples_are_found_in_every_form():
    page = (
        "Run `adtune cohort`.\n\n```sh\ncd x\nadtune import \\\n a.csv  # why\n```\n\n"
        "    adtune evaluate [NAME] [--csv x.csv]\n"
        "    ray job submit -- adtune search --set 'depth=[4, 5]'\n\n"
        "```text\nadtune prints this\n```\n\n```python\nimport adtune\n\nif x:\n\n    y\n```\n"
    )
    assert examples_in(page) == [
        Example("adtune import  a.csv"),
        Example("adtune evaluate"),
        Example("adtune search --set 'depth=[4, 5]'"),
        Example("import adtune\n\nif x:\n\n    y\n", is_python=True),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_parse(page):
    for example in examples_in(page.read_text("utf-8")):
        if not example.is_python:
            _, name, *arguments = shlex.split(example.text)
            COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize(("page", "mention"), found(r"`adtune ([a-z][^`]*)`"))
def test_commands_in_prose_and_their_options_exist(page, mention):
    options = {option for parameter in COMMANDS[mention.split()[0]].params for option in parameter.opts}
    assert set(re.findall(r"--[a-z-]+", mention)) <= options | {"--help"}


@pytest.mark.parametrize(("page", "text"), found(r"```yaml\n([^`]*)```"))
def test_spaces_load(page, text, tmp_path):
    (tmp_path / "space.yaml").write_text(text)
    assert load_space(tmp_path / "space.yaml", "ad_nc", {}).dimensions


@pytest.mark.parametrize(("page", "module"), found(r"python -m (benchmarks(?:\.[a-z_]+)+)"))
def test_benchmarks_exist(page, module):
    assert find_spec(module)


@pytest.mark.parametrize(("page", "link"), found(r"\]\((?!http)([^)]+)\)"))
def test_links_lead_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    assert target.exists()
    if anchor:
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(("page", "path"), found(r"`([\w/]+\.py)`"))
def test_the_source_files_that_are_named_exist(page, path):
    assert any(
        file.match(path)
        for folder in ("adtune", "tests", "benchmarks")
        for file in (ROOT / folder).rglob("*.py")
    )
