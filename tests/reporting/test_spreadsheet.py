import csv

import pytest

from adtune.reporting.spreadsheet import write_csv


def read_back(tmp_path, row):
    write_csv(tmp_path / "out.csv", ["cell"] * len(row), [row])
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1+1", " =1"])
def test_a_formula_is_marked_as_text(tmp_path, text):
    assert read_back(tmp_path, [text]) == [f"'{text}"]


def test_everything_else_is_kept(tmp_path):
    texts = ["<script>", 'a,"b"\nc', "Müller"]
    assert read_back(tmp_path, [*texts, -0.25, None]) == [*texts, "-0.25", ""]
