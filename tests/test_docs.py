"""The docs' commands, spaces, Python calls and links, held against the product."""

import ast
import inspect
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

import adtune
from adtune.cli.main import app
from adtune.tuning.space_files import load_space

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def found(pattern):
    return [
        pytest.param(page, match, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, match in enumerate(
            re.findall(pattern, page.read_text("utf-8").replace("\\\n", ""), re.MULTILINE)
        )
    ]


@pytest.mark.parametrize(("page", "block"), found(r"^```sh\n[^`]*^adtune [^`]*```|^    adtune .*"))
def test_commands_parse(page, block):
    for line in re.findall(r"^ *adtune ([^\[\n]*)", block, re.MULTILINE):  # Up to any [optional part]
        name, *arguments = shlex.split(line, comments=True)
        typer.main.get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.parametrize(("page", "code"), found(r"```python\n([^`]*)```"))
def test_python_calls_fit_their_functions(page, code):
    for call in ast.walk(ast.parse(code)):
        if isinstance(call, ast.Call) and re.fullmatch(r"adtune\.\w+", ast.unparse(call.func)):
            signature = inspect.signature(getattr(adtune, call.func.attr))
            signature.bind(*call.args, **{keyword.arg: None for keyword in call.keywords})


@pytest.mark.parametrize(("page", "text"), found(r"```yaml\n([^`]*)```"))
def test_spaces_load(page, text, tmp_path):
    (tmp_path / "space.yaml").write_text(text)
    assert load_space(tmp_path / "space.yaml", "ad_nc", {}).dimensions


@pytest.mark.parametrize(("page", "module"), found(r"python -m (benchmarks\.[a-z_]+)"))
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
