from dataclasses import replace

import pytest
from typer.testing import CliRunner

import adtune
from adtune.cli.main import app
from adtune.errors import InputError
from adtune.tasks import TASKS, Task
from adtune.workspace.files import read_json, write_json
from adtune.workspace.root import open_workspace
from adtune.workspace.searches.ledger import open_ledger, write_ledger


def test_results_use_the_stored_classes(trained, fresh_phantom):
    ledger = open_ledger(open_workspace(trained))
    task = Task("ad_nc", ("patient", "control"), (("AD",), ("NC",)))
    write_ledger(ledger.folder, replace(ledger.search, task=task))

    found = adtune.status(workspace=trained)
    assert (found.task, found.classes) == ("ad_nc", task.classes)
    [prediction] = adtune.predict(min(fresh_phantom.glob("scans/*")), workspace=trained).predictions
    assert tuple(prediction.probabilities) == task.classes
    assert {each.diagnosis for each in adtune.evaluate(workspace=trained).predictions} == set(task.classes)
    assert "Called patient" in CliRunner().invoke(app, ["evaluate", "--workspace", str(trained)]).stdout
    adtune.report(workspace=trained)
    assert "patient vs control" in (ledger.folder / "report.html").read_text()


def test_a_search_of_an_earlier_version_has_the_built_in_task_of_its_name(trained):
    folder = trained / "searches" / "ad_nc"
    record = read_json(folder / "search.json")
    assert record["task"] == "ad_nc"
    (folder / "task.json").unlink()
    write_json(folder / "search.json", record | {"edition": "0123456789abcdef"})
    assert open_ledger(open_workspace(trained)).search.task == TASKS["ad_nc"]

    write_json(folder / "search.json", record | {"task": "dementias"})
    with pytest.raises(InputError, match=r"task\.json is missing"):
        open_ledger(open_workspace(trained))
