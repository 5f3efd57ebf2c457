import json
import subprocess
import sys

from tests.support.study import Study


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


def test_an_import_says_what_it_replaces_and_that_it_is_confounded(small_phantom, imported, tmp_path):
    study, workspace = Study(small_phantom, tmp_path), ["--workspace", imported]
    same = run("import", study.table(study.rows), *workspace).stdout
    assert "Nothing changed" in same
    assert "site alone" not in same

    (imported / "searches" / "first").mkdir(parents=True)
    fingerprint = json.loads((imported / "cohorts" / "current.json").read_bytes())["fingerprint"]
    (imported / "searches" / "first" / "search.json").write_text(json.dumps({"cohort": fingerprint}))
    study.rows[2]["diagnosis"] = "NC"
    table = study.table([row | {"site": row["diagnosis"]} for row in study.rows[2:]])
    planned = run("import", table, "--dry-run", *workspace).stdout
    confounded = "This cohort is confounded: site alone predicts the diagnosis"
    for text in (
        f"This would replace cohort {fingerprint}. Subjects: 0 added, 2 removed, 1 relabelled.",
        "stay tied to their earlier cohort: first.",
        confounded,
    ):
        assert text in planned
    result = json.loads(run("import", table, "--json", *workspace).stdout)
    assert result["changes"]["relabelled"] == [study.rows[2]["subject"]]
    assert result["confounding"][0].startswith(confounded)
    assert result["confounding"][0] in run("cohort", "--sheet-scans", 0, *workspace).stdout
