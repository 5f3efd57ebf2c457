"""``adtune status``."""

from collections import Counter
from typing import TYPE_CHECKING

import adtune
from adtune.cli.options import JsonOption, SearchArgument, WorkspaceOption
from adtune.cli.output import call, results

if TYPE_CHECKING:
    from adtune.api.status import SearchStatus

_ROWS = 10


def status(
    name: SearchArgument = None, workspace: WorkspaceOption = None, as_json: JsonOption = False
) -> None:
    """Show a search's trials and scores, also while it runs."""
    call(adtune.status, show_status, locals())


def show_status(found: "SearchStatus") -> None:
    from adtune.cli.leaderboard import leaderboard, row_of
    from adtune.cli.scores import show_summary, show_test_briefly
    from adtune.workspace.searches.records import ranked

    states = Counter[str](trial.state for trial in ranked(found.trials))
    states["running" if found.running else "interrupted"] = len(found.unfinished)
    counts = ", ".join(f"{count} {state}" for state, count in states.items() if count) or "none yet"
    subjects = f"{found.subjects} {'synthetic ' * found.synthetic}subjects"
    results.print(
        f"Search '{found.name}': {found.task}, space '{found.space}', {subjects}. Trials: {counts}."
    )
    if found.trials:
        rows = [row_of(trial) for trial in ranked(found.trials)[:_ROWS]]
        results.print(leaderboard(rows, found.metric, wrap=True), soft_wrap=False)
    for trial in [trial for trial in found.trials if trial.state == "failed"][:_ROWS]:
        results.print(f"Trial {trial.number} failed: {trial.reason}")
    show_summary(found)
    if found.nested:
        accuracy, auc = found.nested.balanced_accuracy, found.nested.auc
        results.print(f"Nested cross-validation: balanced accuracy {accuracy}, AUC {auc}.")
    if found.test:
        show_test_briefly(found.test)
    for test in found.external:
        results.print(f"Trial {test.trial} on another cohort: {test.verdict}")
    _show_model_in_use(found)
    if found.unfinished and not found.running:
        results.print("The same search command continues the interrupted trials.")
    if found.report:
        advice = f" (out of date: run 'adtune report {found.name}')" if found.report_outdated else ""
        results.print(f"Report: {found.report}{advice}")


def _show_model_in_use(found: "SearchStatus") -> None:
    if not found.model or not found.in_use or not found.best:
        return
    if found.in_use != found.model:
        step = f"give --trial {found.best.number}" if found.model.tested else "evaluate it"
        results.print(
            f"predict, explain and export use {found.in_use}. To use the winner, {found.model}, {step}."
        )
    elif found.test and not found.in_use.tested:
        results.print(
            f"An earlier adtune deleted the network of trial {found.test.trial}, "
            f"so predict, explain and export use {found.in_use}."
        )
