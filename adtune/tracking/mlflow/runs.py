"""Making MLflow runs hold a given content, by writing only what they lack."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
Points = dict[tuple[str, int], float]  # by metric and step

SEARCH_TAG = "adtune.search_id"
KEY_TAG = "adtune.run"
# Written last, so a run that has its content's digest is whole.
DIGEST_TAG = "adtune.digest"


@dataclass(frozen=True, kw_only=True)
class RunContent:
    """``key`` tells a search's runs apart. ``exact`` means that the run may hold no other points."""

    key: str
    name: str
    status: Status
    params: dict[str, str]
    tags: dict[str, str]
    points: Points
    exact: bool = False
    started: float | None = None
    seconds: float | None = None

    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]


@dataclass
class StoredRun:
    """What the store holds. ``points`` are fetched only when the run has to change."""

    id: str
    started: int  # milliseconds
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: list[str] = field(default_factory=list)
    points: Points | None = None

    @classmethod
    def of(cls, run: Run) -> "StoredRun":
        info, data = run.info, run.data
        return cls(info.run_id, info.start_time, info.status, data.params, data.tags, list(data.metrics))


class Runs:
    """One search's runs. Make a new one after any error, since a failed write may have arrived."""

    def __init__(self, client: MlflowClient, experiment: str, search_id: str) -> None:
        self._client, self._experiment, self._search_id = client, experiment, search_id
        self._runs = {run.data.tags[KEY_TAG]: StoredRun.of(run) for run in self._listed()}

    def write(self, content: RunContent) -> StoredRun:
        run = self._runs.get(content.key) or self._create(content)
        if run.tags.get(DIGEST_TAG) == content.digest() and run.status == content.status:
            return run
        if content.exact and not self._points(run).items() <= content.points.items():
            # The trial took another course, or its scores were derived anew. MLflow cannot take a point back.
            notes = {key: value for key, value in run.tags.items() if not key.startswith("adtune.")}
            self._client.delete_run(run.id)
            run = self._create(replace(content, tags=notes | content.tags))
        self._log_missing(run, content)
        if run.status != content.status:
            self._set_status(run, content)
        if content.status != "RUNNING":
            self.tag(run, DIGEST_TAG, content.digest())
        return run

    def tag(self, run: StoredRun, key: str, value: str) -> None:
        self._client.set_tag(run.id, key, value)
        run.tags[key] = value

    def _listed(self) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs(
                [self._experiment], f"tags.`{SEARCH_TAG}` = '{self._search_id}'", page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def _create(self, content: RunContent) -> StoredRun:
        tags = {SEARCH_TAG: self._search_id, KEY_TAG: content.key, **content.tags}
        run = self._client.create_run(self._experiment, _milliseconds(content.started), tags, content.name)
        self._runs[content.key] = StoredRun.of(run)
        return self._runs[content.key]

    def _points(self, run: StoredRun) -> Points:
        if run.points is None:
            history = [point for key in run.metrics for point in self._client.get_metric_history(run.id, key)]
            history.sort(key=lambda point: point.timestamp)  # Of a step's values, MLflow shows the latest.
            run.points = {(point.key, point.step): point.value for point in history}
        return run.points

    def _log_missing(self, run: StoredRun, content: RunContent) -> None:
        logged, now = self._points(run), _milliseconds(None)
        points = {at: value for at, value in content.points.items() if logged.get(at) != value}
        params = [Param(key, value) for key, value in content.params.items() if key not in run.params]
        tags = [RunTag(key, value) for key, value in content.tags.items() if run.tags.get(key) != value]
        if points or params or tags:
            metrics = [Metric(key, value, now, step) for (key, step), value in points.items()]
            self._client.log_batch(run.id, metrics, params, tags)
            logged.update(points)
            run.params.update(content.params)
            run.tags.update(content.tags)

    def _set_status(self, run: StoredRun, content: RunContent) -> None:
        if content.status == "RUNNING":
            self._client.update_run(run.id, status="RUNNING")
        else:
            ended = None if content.seconds is None else run.started + int(1000 * content.seconds)
            self._client.set_terminated(run.id, content.status, ended)
        run.status = content.status


def _milliseconds(seconds: float | None) -> int:
    return int(1000 * (seconds or time.time()))
