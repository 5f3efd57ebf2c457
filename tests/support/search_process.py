"""``adtune search`` as a process that can be watched and killed, for benchmarks and tests."""

import os
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

import adtune
from adtune.workspace.searches.ledger import Ledger
from tests.support.ray_nodes import wait_until

_MARK = "ADTUNE_SEARCH_PROCESS"


def small_workspace(folder: Path) -> Path:
    phantom = adtune.phantom(folder / "phantom", per_class=15, effect=1.5, voxel_size=10)
    adtune.import_cohort(phantom.table, workspace=folder / "workspace")
    return folder / "workspace"


class SearchProcess:
    """Leaving the context kills whatever is left of it."""

    def __init__(
        self,
        workspace: Path,
        *options: str,
        task: str = "ad_nc",
        environment: Mapping[str, str] | None = None,
        prefix: Sequence[str] = (),
    ) -> None:
        self.folder = workspace / "searches" / task
        self._mark = uuid.uuid4().hex
        self._log = workspace.parent / f"{self._mark}.log"
        command = [
            *prefix,
            sys.executable,
            "-m",
            "adtune",
            "search",
            f"--task={task}",
            f"--workspace={workspace}",
        ]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *options],
                env=os.environ | dict(environment or {}) | {_MARK: self._mark},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()

    @property
    def output(self) -> str:
        return self._log.read_text("utf-8")

    def trials(self):
        return Ledger(self.folder).trials() if (self.folder / "search.json").exists() else []

    def run_until(self, condition) -> None:
        wait_until(lambda: condition() or self.process.poll() is not None)
        if not condition():
            raise RuntimeError(f"The search ended too early:\n{self.output}")

    def finish(self) -> None:
        if self.process.wait():
            raise RuntimeError(f"The search ended with status {self.process.returncode}:\n{self.output}")

    def family(self) -> list[psutil.Process]:
        """Every living process that came from the search, orphans too: they inherit its mark."""
        everyone = psutil.process_iter(["environ"])
        return [each for each in everyone if (each.info["environ"] or {}).get(_MARK) == self._mark]

    def workers(self) -> list[psutil.Process]:
        found = []
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                if "".join(member.cmdline()).startswith("ray::TrialActor"):
                    found.append(member)
        return found

    def left_behind(self, seconds: float = 120) -> list[psutil.Process]:
        """What is still alive a good while after the driver has ended."""
        self.process.wait()
        with suppress(TimeoutError):
            wait_until(lambda: not self.family(), seconds)
        return self.family()


def logged_trials(workspace: Path) -> list[tuple[int, str, list[float]]]:
    """Each child run's number, state and scores by epoch."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("adtune").experiment_id])
    return sorted(
        (
            int(run.data.tags["adtune.trial"]),
            run.data.tags["adtune.state"],
            [
                each.value
                for each in sorted(client.get_metric_history(run.info.run_id, "auc"), key=lambda m: m.step)
            ],
        )
        for run in runs
        if "adtune.trial" in run.data.tags
    )
