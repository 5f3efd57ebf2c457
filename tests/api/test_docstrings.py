"""``help(adtune.predict)`` is enough to use it, and so for every public function."""

import ast
import doctest
import inspect
import pydoc
import re
from pathlib import Path

import pytest

import adtune

FUNCTIONS = [name for name in adtune.__all__ if name.islower()]


def sections_of(name):
    _, *parts = re.split(r"^(\w+):\n", inspect.getdoc(getattr(adtune, name)), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_explained_in_order_and_so_is_the_result(name):
    sections = sections_of(name)
    entries = re.findall(r"^    (\w+(?:, \w+)*): \S", sections["Args"], re.MULTILINE)
    assert ", ".join(entries).split(", ") == list(inspect.signature(getattr(adtune, name)).parameters)
    assert sections["Returns"].strip()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_example_calls_the_function_as_its_signature_allows(name):
    examples = doctest.DocTestParser().get_examples(sections_of(name)["Example"])
    called = []
    for node in ast.walk(ast.parse("".join(example.source for example in examples))):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="adtune"), attr=function)):
                keywords = {keyword.arg: keyword.value for keyword in node.keywords}
                inspect.signature(getattr(adtune, function)).bind(*node.args, **keywords)
                called.append(function)
            case ast.Attribute(value=ast.Call(func=ast.Attribute(attr=function)), attr=field) if (
                function == name
            ):
                result = inspect.signature(getattr(adtune, name), eval_str=True).return_annotation
                assert field in [*result.__dataclass_fields__, *dir(result)]
    assert name in called


def test_help_on_the_package_shows_every_function():
    page = pydoc.plain(pydoc.render_doc(adtune))
    assert [name for name in adtune.__all__ if f" {name}(" not in page] == []


def test_editors_find_the_same_functions_as_a_program():
    stub = ast.parse(Path(adtune.__file__).with_suffix(".pyi").read_text("utf-8"))
    declared = {alias.asname: statement.module for statement in stub.body for alias in statement.names}
    assert declared == {name: getattr(adtune, name).__module__ for name in adtune.__all__}
