import csv
import io

import pytest

from adtune.reporting.spreadsheet import csv_text


def read_back(row):
    return list(csv.reader(io.StringIO(csv_text(["cell"] * len(row), [row]), newline="")))[1]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1+1", " =1"])
def test_a_formula_is_marked_as_text(text):
    assert read_back([text]) == [f"'{text}"]


def test_everything_else_is_kept():
    texts = ["<script>", 'a,"b"\nc', "Müller"]
    assert read_back([*texts, -0.25, None]) == [*texts, "-0.25", ""]
