from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from adtune.cli.main import app


def output_of(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.output


def test_the_version():
    assert output_of("--version") == f"adtune {version('adtune')}\n"


def test_no_summary_in_the_list_of_commands_is_cut_off():
    introduction, commands = output_of("--help").split("Commands:")
    assert "not diagnosis" in introduction
    assert "..." not in commands


@pytest.mark.parametrize("command", [(), ("search",)])
def test_h_is_help(command):
    assert output_of(*command, "-h") == output_of(*command, "--help")


def test_an_import_says_where_it_went_and_what_follows(small_phantom, tmp_path):
    command = ("import", small_phantom / "cohort.csv", "--workspace", tmp_path / "my study")
    assert "Next" not in output_of(*command, "--dry-run")
    assert f"adtune cohort --workspace '{tmp_path / 'my study'}'" in output_of(*command)


def test_a_test_names_its_search_and_says_what_opens_the_test_set(trained, fresh_phantom):
    sealed = output_of("evaluate", "--workspace", trained)
    external = output_of("evaluate", "--on", fresh_phantom / "cohort.csv", "--workspace", trained)
    assert "Search 'ad_nc'" in sealed
    assert "opened once.\nAn external cohort adds to that count only if" in external
    assert "external" not in sealed
