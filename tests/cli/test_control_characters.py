"""Users' text on a real terminal."""

import csv
import fcntl
import json
import os
import pty
import random
import re
import shutil
import struct
import subprocess
import sys
import termios
import unicodedata
from contextlib import suppress

import pytest

import adtune
from adtune.cohorts.records import Note, refuse
from adtune.escapes import visible
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger
from adtune.workspace.searches.records import TrialRecord

ODD = "a\x1b]0;title\x07\x1b[8m\x9b2J\x7f\u202e\b\rFORGED\nFORGED"
SHOWN = r"a\x1b]0;title\x07\x1b[8m\x9b2J\x7f\u202e\x08\rFORGED\nFORGED"
# What adtune itself sends: bold, dim and colours, and a live view's moves of the cursor.
OURS = re.compile(r"\x1b\[(?:[012]m|[39][0-9;]+m|\?25[hl]|1A|2K)|\r(?=\r?\n|\x1b)")


def on_terminal(*arguments, status=0):
    """What Python prints with these arguments, after a check that the terminal obeys none of it."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 400, 0, 0))
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "400"}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        received = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                received += chunk
    os.close(ours)
    text = OURS.sub("", received.decode())
    assert process.returncode == status, text
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text), ascii(text)
    assert "\nFORGED" not in text
    return text


def adtune_on_terminal(*arguments, status=0):
    return on_terminal("-m", "adtune", *arguments, status=status)


def test_any_text_becomes_one_printable_line_that_can_be_read_back():
    chance = random.Random(0)
    letters = [chr(code) for code in (*range(0x180), *range(0x2028, 0x202F), 0x2066, 0xDC9B) if code != 0x5C]
    for _ in range(500):
        text = "".join(chance.choices(letters, k=20))
        shown = visible(text)
        assert not {unicodedata.category(each) for each in shown} & {"Cc", "Cs", "Zl", "Zp"}
        assert not {unicodedata.bidirectional(each) for each in shown} & {"RLO", "LRO", "RLE", "LRE", "LRI"}
        assert shown.encode("ascii", "backslashreplace").decode("unicode_escape") == text
    assert visible("Müller 東京 שלום C:\\scans") == "Müller 東京 שלום C:\\scans"


def test_a_files_name_in_a_table_and_in_json(trained, fresh_phantom, tmp_path):
    scan = shutil.copy(next((fresh_phantom / "scans").iterdir()), tmp_path / f"{ODD}.nii.gz")
    command = ("predict", scan, "--workspace", trained)
    assert SHOWN in adtune_on_terminal(*command)
    _, brace, rest = adtune_on_terminal(*command, "--json").partition("{")  # After the progress bar
    assert json.loads(brace + rest)["predictions"][0]["path"] == str(scan)


def test_a_csv_that_is_sent_to_the_terminal():
    program = """
import pathlib, sys
from adtune.outputs import writing
from adtune.reporting.spreadsheet import csv_text
with writing(force=False) as outputs:
    outputs.write_text(pathlib.Path("/dev/stdout"), csv_text(["path"], [[sys.argv[1]]]))
"""
    assert on_terminal("-c", program, ODD) == f'"path"\n"{SHOWN}"\n'


def test_the_name_in_an_exported_models_card(trained, fresh_phantom, tmp_path):
    adtune.export(tmp_path / "model", workspace=trained)
    card = tmp_path / "model" / "model.json"
    card.write_text(json.dumps(json.loads(card.read_bytes()) | {"search": ODD}))
    scan = next((fresh_phantom / "scans").iterdir())
    assert SHOWN in adtune_on_terminal("predict", scan, "--model", card.parent, "--workspace", trained)


def test_a_failures_reason_and_settings_in_the_status_and_the_live_view(trained):
    failed = TrialRecord(number=2, state="failed", params={"backbone": ODD}, epochs=0, score=None, reason=ODD)
    open_ledger(open_workspace(trained)).end_trial(failed, None)
    assert adtune_on_terminal("status", "--workspace", trained).count(SHOWN) == 2
    program = """
import sys
from adtune.cli.live import LiveTable
from adtune.workspace.searches.ledger import open_ledger
from adtune.workspace.root import open_workspace
ledger, table = open_ledger(open_workspace(sys.argv[1])), LiveTable()
failed = ledger.trials()[1]
table.search_started(ledger, None)
table.budget_known(3, 60)
table.trial_started(3, {"learning_rate": failed.reason})
table.trial_ended(failed)
table.search_ended(ledger)
"""
    text = on_terminal("-c", program, trained)
    assert f"epoch 0: {SHOWN}" in text
    assert f"learning_rate={SHOWN}" in text


def test_a_tables_cells_in_an_error(tmp_path):
    with (tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["subject", "diagnosis", "path"], [ODD, "AD", f"{ODD}.nii"]])
    text = adtune_on_terminal("import", tmp_path / "table.csv", "--workspace", tmp_path / "new", status=2)
    assert r"\x1b]0;title" in text


def test_bytes_that_are_not_utf8_in_an_error(tmp_path):
    assert r"\udc9b" in adtune_on_terminal("status", "--workspace", tmp_path / "\udc9b", status=2)


@pytest.mark.parametrize("arguments", [[ODD], ["status", f"--{ODD}"], ["status", "one", ODD]])
def test_usage_errors(arguments):
    text = adtune_on_terminal(*arguments, status=2)
    assert text.startswith("Usage: adtune")
    assert r"\u202e" in text


def test_notices_warnings_and_tracebacks():
    program = """
import logging, sys, warnings
from adtune.cli.main import app, main
@app.command()
def odd(text: str):
    logging.getLogger("adtune.cohorts").info(text)
    logging.getLogger("a_library").warning(text)
    warnings.warn(text)
    raise ValueError(text.partition("\\n")[0])
main()
"""
    text = on_terminal("-c", program, "odd", ODD, status=1)
    assert text.count(SHOWN) == 3
    assert r"ValueError: a\x1b]0;title" in text


def test_an_id_cannot_add_an_item_to_a_list_of_problems():
    with pytest.raises(adtune.InputError) as refusal:
        refuse([Note(ODD, "one"), Note("b", "two")])
    assert str(refusal.value).splitlines() == ["There are 2 problems:", f"  {SHOWN}: one", "  b: two"]
