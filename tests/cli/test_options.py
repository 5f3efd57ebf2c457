"""A command hands its options to the API function by name."""

import inspect
from pathlib import Path

import pytest
from typer.testing import CliRunner

import adtune
from adtune.cli.main import app

COMMANDS = {each.callback.__name__: each.callback for each in app.registered_commands}


@pytest.mark.parametrize(
    "name",
    ["cohort", "evaluate", "explain", "export", "import_cohort", "phantom", "predict", "report", "status"],
)
def test_a_command_has_its_functions_parameters_and_defaults(name):
    command = dict(inspect.signature(COMMANDS[name]).parameters)
    function = inspect.signature(getattr(adtune, name)).parameters
    assert command.keys() ^ function.keys() == (
        {"as_json", "workspace"} if name == "phantom" else {"as_json"}
    )
    for key, parameter in function.items():
        assert command[key].default in (None, parameter.default), key


def test_pairs_are_parsed_and_options_that_are_not_given_are_left_out(monkeypatch):
    def refuse(**options):
        raise adtune.InputError(options)

    monkeypatch.setattr("adtune.api.evaluate.evaluate", refuse)
    command = "evaluate --on a.csv --column subject=Code --label SMC=NC --where site=1 --where site=2"
    [options] = CliRunner().invoke(app, command.split()).exception.args
    assert options == {
        "on": [Path("a.csv")],
        "columns": {"subject": "Code"},
        "labels": {"SMC": "NC"},
        "where": {"site": ["1", "2"]},
        "max_days": 90,
        "skip_unusable": False,
        "force": False,
    }
