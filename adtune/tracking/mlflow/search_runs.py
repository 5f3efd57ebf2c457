"""Bringing one search's runs up to date with its ledger."""

import hashlib

from adtune.evaluation.results import Summary
from adtune.tracking.mlflow.result_content import external_test_run, final_test_run, search_run
from adtune.tracking.mlflow.runs import Runs, Status, StoredRun
from adtune.tracking.mlflow.store import open_store
from adtune.tracking.mlflow.trial_content import LiveCurves, ended_trial_run, trial_run
from adtune.workspace.root import Workspace
from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.redaction import report_file

REPORT_TAG = "adtune.report"


class SearchRuns:
    """Reads the store once, when it is made, and from then on only writes to it."""

    def __init__(self, workspace: Workspace, uri: str, ledger: Ledger) -> None:
        self._workspace, self._ledger, self._search = workspace, ledger, ledger.search
        client, experiment = open_store(uri)
        self._uri, self._client = uri, client
        self._runs = Runs(client, experiment, ledger.search.id)
        self._mirrored: set[int] = set()

    def update_running(self, curves: LiveCurves) -> None:
        self._write_trials(self._write_search("RUNNING", None), "running", curves)

    def update_stopped(self) -> None:
        """Leaves no run RUNNING."""
        from adtune.evaluation.summary import summarise, was_summarised

        summary = summarise(self._workspace, self._ledger) if was_summarised(self._ledger) else None
        parent = self._write_search(self._stopped_status(summary), summary)
        self._write_trials(parent, "interrupted", {})
        self._write_report(parent)
        self._write_external_tests(parent)
        self._write_final_tests(parent)

    def _stopped_status(self, summary: Summary | None) -> Status:
        """A search that reaches its end with a winner is summarised."""
        trials = self._ledger.trials()
        if trials and all(trial.state == "failed" for trial in trials):
            return "FAILED"
        # One that only time limits always ends in the middle of trials.
        cut_short = self._ledger.search.trials is not None and self._ledger.unfinished()
        return "FINISHED" if summary and not cut_short else "KILLED"

    def _write_search(self, status: Status, summary: Summary | None) -> StoredRun:
        return self._runs.write(search_run(self._ledger, status, summary))

    def _write_trials(self, parent: StoredRun, unfinished_state: str, curves: LiveCurves) -> None:
        # Read first, so that a trial that ends meanwhile is in one list or both, never in neither.
        unfinished = self._ledger.unfinished()
        for trial in self._ledger.trials():
            if trial.number not in self._mirrored:
                self._runs.write(ended_trial_run(self._search, parent.id, trial))
                self._mirrored.add(trial.number)
            curves.pop(trial.number, None)
        for number in sorted(unfinished.keys() - self._mirrored):
            params, curve = unfinished[number], curves.get(number, {})
            self._runs.write(trial_run(self._search, parent.id, number, params, unfinished_state, curve))

    def _write_report(self, parent: StoredRun) -> None:
        path = report_file(self._ledger)
        if path.exists():
            digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
            if parent.tags.get(REPORT_TAG) != digest:
                self._client.log_artifact(parent.id, str(path))
                self._runs.tag(parent, REPORT_TAG, digest)

    def _write_external_tests(self, parent: StoredRun) -> None:
        from adtune.evaluation.stored_tests import external_tests

        for name, test in external_tests(self._ledger).items():
            tested = self._ledger.trial(test.trial)
            self._runs.write(external_test_run(self._search, parent.id, name, test, tested))

    def _write_final_tests(self, parent: StoredRun) -> None:
        from adtune.evaluation.stored_tests import final_tests, with_todays_openings
        from adtune.tracking.mlflow.registry import register_models

        runs = {}
        for kept in final_tests(self._ledger):
            test = with_todays_openings(self._workspace, self._ledger, kept)
            run = self._runs.write(
                final_test_run(self._search, parent.id, test, self._ledger.trial(test.trial))
            )
            if self._ledger.weights_file(test.trial).exists():
                runs[test.trial] = run
        if runs:
            register_models(self._client, self._uri, self._workspace, self._ledger, runs)
