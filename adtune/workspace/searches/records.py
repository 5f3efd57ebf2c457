"""What the ledger says about a search and about each of its trials. Times are Unix seconds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from adtune.keys import Value
from adtune.tasks import Task

Params = dict[str, Value]
State = Literal["complete", "pruned", "failed"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(frozen=True, kw_only=True)
class SearchRecord:
    """``subjects``, ``labels`` and ``folds`` run in step, in the order of every stored prediction.

    ``space`` is the space's name and ``definition`` its content for this task, overrides included.
    ``trials`` is the number asked for, or None when only time limits the search.
    """

    name: str
    id: str
    task: Task
    space: str
    metric: str
    seed: int
    cohort: str
    synthetic: bool
    subjects: list[str]
    labels: list[int]
    folds: list[int]
    trials: int | None
    started: float
    last_run: float = 0.0
    prune: bool = True
    first_trials: list[Params] = field(default_factory=list)  # Of the space; unknown before 0.4.0
    sampler: str | None = None  # The class of the user's own Optuna sampler
    definition: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def fold_count(self) -> int:
        return max(self.folds) + 1


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    """A trial that has ended.

    ``epochs`` counts those that ran; ``scores`` and ``losses`` (training loss, mean of the folds) have
    one entry for each. ``score``, ``fold_scores`` and ``slice_confusion`` are the last epoch's, and a
    failed trial has none. ``seconds`` is the time spent training.
    """

    number: int
    state: State
    params: Params
    epochs: int
    score: float | None
    reason: str | None = None
    scores: list[float | None] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    fold_scores: list[float | None] = field(default_factory=list)
    slice_confusion: list[list[int]] | None = None
    started: float = 0.0
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Links:
    """Where a running search can be watched. ``token_file`` holds the dashboard's token."""

    dashboard: str | None = None
    token_file: str | None = None


def ranked(trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    """Complete trials first, since no other can win, and the best first among each kind."""
    return sorted(trials, key=lambda each: (STATES.index(each.state), -(each.score or 0), each.number))


def leading_trial(trials: list[TrialRecord]) -> TrialRecord | None:
    """The complete trial with the best score; of equals, the earliest. A pruned trial never wins."""
    scored = [trial for trial in trials if trial.state == "complete" and trial.score is not None]
    return max(scored, key=lambda trial: (trial.score, -trial.number), default=None)
