import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

from adtune.tasks import TASKS
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import search_folder, write_ledger
from adtune.workspace.searches.records import SearchRecord, TrialRecord


@pytest.fixture(scope="session")
def eventually():
    def wait(find, patience=240):
        """The first true result of `find`, which may fail to connect until then."""
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            with suppress(OSError):
                if found := find():
                    return found
            time.sleep(0.25)
        raise AssertionError(f"{find} gave nothing in {patience} s")

    return wait


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def running():
    @contextmanager
    def run(command, **options):
        """A process that is killed, with all that it started, when the block ends."""
        with subprocess.Popen([str(word) for word in command], **options) as process:
            try:
                yield process
            finally:
                with suppress(psutil.NoSuchProcess):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        with suppress(psutil.NoSuchProcess):
                            child.kill()
                process.kill()

    return run


@pytest.fixture
def workspace(tmp_path):
    """Empty, at a path that would break a URL."""
    workspace = Workspace(tmp_path / "my work #1 100%?")
    workspace.create()
    return workspace


@pytest.fixture
def new_ledger(workspace):
    def start(name="mci_nc"):
        search = SearchRecord(
            name=name,
            id=f"id-of-{name}",
            task=TASKS["mci_nc"],
            space="quick",
            metric="auc",
            seed=0,
            cohort="0123abcd",
            synthetic=True,
            subjects=["OAS1_0001", "OAS1_0002"],
            labels=[0, 1],
            folds=[0, 1],
            trials=5,
            started=time.time(),
        )
        return write_ledger(search_folder(workspace, name), search)

    return start


@pytest.fixture(scope="session")
def trial_record():
    def record(number, state="complete", scores=(0.5, 0.6, 0.7), reason=None):
        return TrialRecord(
            number=number,
            state=state,
            params={"depth": number, "filter": "box"},
            epochs=len(scores),
            score=None if state == "failed" else scores[-1],
            reason=reason,
            scores=list(scores),
            losses=[1 / epoch for epoch in range(1, len(scores) + 1)],
            fold_scores=[] if state == "failed" else [0.6, 0.7, None, 0.8, 0.9],
            started=time.time(),
            seconds=2.0,
        )

    return record


@pytest.fixture(scope="session")
def report_epoch():
    from adtune.tuning.search.listeners import EpochReport

    def report(listener, number, epoch, score):
        report = EpochReport(
            epoch=epoch, epochs=3, score=score, loss=1 / epoch, learning_rate=0.1, scan_steps=100, seconds=1.0
        )
        listener.epoch_ended(number, report)

    return report
