import json
import subprocess
import sys


def run(*arguments):
    command = [sys.executable, "-m", "adtune", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_phantom_import_and_cohort(tmp_path):
    made = run("phantom", tmp_path / "p", "--per-class", "5,6,7", "--voxel-size", 10, "--json")
    table, workspace = json.loads(made.stdout)["table"], ["--workspace", tmp_path / "w"]
    subset = ["--where", "diagnosis=AD", "--where", "diagnosis=NC", "--cv-per-class", 5]
    imported = run("import", table, *subset, "--json", *workspace)
    result = json.loads(imported.stdout)
    assert (result["classes"], len(result["test_subjects"])) == ({"AD": 5, "MCI": 0, "NC": 7}, 2)
    assert set(result["skipped"][0]) == {"source", "reason"}
    assert "only resampled" in imported.stderr

    shown = run("cohort", "--sheet-scans", 2, *workspace).stdout
    for text in ("(synthetic): 12 subjects", "6: --where leaves it out", "contact-sheet.png"):
        assert text in shown


def test_bad_input_exits_with_2_and_no_traceback(tmp_path):
    (tmp_path / "t.csv").write_text("subject,diagnosis,path\na,AD,[red]gone.nii\n")
    refused = run("import", tmp_path / "t.csv", "--workspace", tmp_path / "w")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "[red]gone.nii: there is no such file" in refused.stderr
    assert "Traceback" not in refused.stderr
