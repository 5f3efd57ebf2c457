"""The driver's side of a search, apart from Ray: what to run, what to stop, and what to record."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from optuna.samplers import BaseSampler

from adtune.errors import RunError
from adtune.tuning.search.listeners import Listener
from adtune.tuning.search.messages import EpochResult, Failure, Message
from adtune.tuning.search.pruning import Curve, curve_of, should_prune
from adtune.tuning.search.sampler import Sampler
from adtune.tuning.space.dimensions import Space
from adtune.workspace.searches.ledger import Arrays, Ledger
from adtune.workspace.searches.records import Params, State, TrialRecord, leading_trial
from adtune.workspace.searches.rescoring import scores_by_epoch

DEFAULT_TRIALS = 30
ATTEMPTS = 3
FAILURE_LIMIT = 5
CHECKPOINT_SECONDS = 20.0
_CHECKPOINT_COST = 0.02  # The most of a trial's time that its checkpoints may take
_HISTORY = "history."

log = logging.getLogger(__name__)


class Worker(Protocol):
    def snapshot(self) -> Arrays: ...

    def weights(self) -> Arrays: ...


@dataclass(eq=False)
class LiveTrial:
    """A trial that has not ended. The lists have an entry for each epoch so far."""

    number: int
    params: Params
    started: float = 0.0
    predictions: list[np.ndarray] = field(default_factory=list)
    scores: list[float | None] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    next_checkpoint: float = 0.0  # By time.monotonic
    workers_lost: int = 0
    again: bool = False  # It has ended before, and is trained again for its weights alone.


class Controller:
    """``sampler`` is an Optuna sampler of the user's."""

    def __init__(
        self,
        ledger: Ledger,
        space: Space,
        listeners: Sequence[Listener] = (),
        sampler: BaseSampler | None = None,
    ) -> None:
        self.ledger = ledger
        self.listeners = listeners
        search, records = ledger.search, ledger.trials()
        trials = search.trials or space.trials or DEFAULT_TRIALS
        self._sampler = Sampler(space, seed=search.seed, trials=trials, sampler=sampler)
        self._curves: dict[int, Curve] = {}
        for record in records:
            self._learn(record)
        self.leader = ledger.winner(records)
        self._failures = 0  # In this run
        self._running: set[int] = set()

        unfinished = [LiveTrial(number, params) for number, params in ledger.unfinished().items()]
        for trial in unfinished:
            self._sampler.note_started(trial.params)
        self._waiting = deque(unfinished)
        self._last_number = max([0, *ledger.trial_numbers(), *(trial.number for trial in unfinished)])
        budgets = [count for count in (search.trials, self._sampler.grid_size) if count is not None]
        self.budget = min(budgets, default=None)
        self._taken = len(records)
        # A search that was ranked by the pooled AUC has not kept the weights of what is now its best trial.
        if (top := ledger.best_without_weights(records)) and top.number not in ledger.tested_trials():
            self._waiting.appendleft(LiveTrial(top.number, top.params, again=True))
            self._taken -= 1

    @property
    def remaining(self) -> float:
        """Trials that are yet to be taken: infinitely many, if only time limits them."""
        return math.inf if self.budget is None else max(self.budget - self._taken, 0)

    @property
    def _too_many_failures(self) -> bool:
        """So many trials have failed that no new one starts until a running one has succeeded."""
        return self._failures >= FAILURE_LIMIT and self.leader is None and bool(self._running)

    def next_trial(self) -> LiveTrial | None:
        """If none is waiting, one is sampled and entered in the ledger. It stays next until ``take``."""
        if self.remaining == 0:
            return None
        if not self._waiting and not self._too_many_failures and (params := self._sampler.ask()) is not None:
            self._last_number += 1
            self.ledger.start_trial(self._last_number, params)
            self._waiting.append(LiveTrial(self._last_number, params))
        return self._waiting[0] if self._waiting else None

    def take(self) -> LiveTrial:
        self._taken += 1
        self._running.add(self._waiting[0].number)
        return self._waiting.popleft()

    def start(self, trial: LiveTrial) -> Arrays | None:
        """Go back to the trial's checkpoint, and give the snapshot that its worker continues from."""
        trial.started = time.time()
        stored = self.ledger.checkpoint(trial.number)
        if stored is not None:
            trial.predictions = list(stored[_HISTORY + "predictions"])
            trial.scores = scores_by_epoch(self.ledger.search, np.array(trial.predictions))
            trial.losses = stored[_HISTORY + "losses"].tolist()
            trial.seconds = stored[_HISTORY + "seconds"].tolist()
            stored = {name: array for name, array in stored.items() if not name.startswith(_HISTORY)}
        trial.next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
        if trial.again:
            log.info(f"Training trial {trial.number} again, since its network was not kept.")
        for listener in self._listeners_to(trial):
            listener.trial_started(trial.number, trial.params)
        return stored

    def should_prune(self, trial: LiveTrial, message: object) -> bool:
        """Whether the epoch that ``message`` reports, if any, is to be the trial's last."""
        if not (isinstance(message, EpochResult) and message.interruptible and self.ledger.search.prune):
            return False
        report = message.report
        curve = Curve([*trial.scores[: report.epoch - 1], report.score], report.epochs)
        others = (other for number, other in self._curves.items() if number != trial.number)
        return not trial.again and should_prune(curve, others)

    def record(self, trial: LiveTrial, message: Message, worker: Worker, *, last: bool) -> None:
        """Take in a worker's message. With the ``last`` one, the trial has ended."""
        if isinstance(message, Failure):
            self.fail(trial, message.reason)
        elif isinstance(message, EpochResult):
            self._record_epoch(trial, message)
            if last:
                self._end(trial, message, worker)
            elif message.interruptible:
                self._checkpoint_if_due(trial, worker)
        else:
            for listener in self._listeners_to(trial):
                listener.fold_progressed(trial.number, message)
            if message.epoch == message.epochs and message.fold < self.ledger.search.fold_count:
                self._checkpoint_if_due(trial, worker)

    def _record_epoch(self, trial: LiveTrial, outcome: EpochResult) -> None:
        report = outcome.report
        for history in (trial.predictions, trial.scores, trial.losses, trial.seconds):
            del history[report.epoch - 1 :]  # A trial without a checkpoint starts again.
        trial.predictions.append(outcome.predictions)
        trial.scores.append(report.score)
        trial.losses.append(report.loss)
        trial.seconds.append(report.seconds)
        self._curves[trial.number] = Curve(trial.scores, report.epochs)
        for listener in self._listeners_to(trial):
            listener.epoch_ended(trial.number, report)

    def put_back(self, trial: LiveTrial) -> None:
        self._taken -= 1
        self._running.discard(trial.number)
        self._waiting.appendleft(trial)

    def lose(self, trial: LiveTrial, reason: str) -> None:
        """Its worker died. That may be the trial's doing, so it gets only a few attempts."""
        trial.workers_lost += 1
        if trial.workers_lost < ATTEMPTS:
            self.put_back(trial)
        else:
            self.fail(trial, f"Its worker died {ATTEMPTS} times, perhaps out of memory. {reason}")

    def fail(self, trial: LiveTrial, reason: str) -> None:
        if trial.again:  # Its record stands.
            self._running.discard(trial.number)
            log.warning(f"Trial {trial.number} could not be trained again. {reason}")
            return
        record = _record(trial, "failed", reason=reason)
        self.ledger.end_trial(record, None)
        self._announce(record)
        self._failures += 1
        if self._failures >= FAILURE_LIMIT and not self._running and not self._waiting:
            self.raise_if_all_failed()

    def raise_if_all_failed(self) -> None:
        """Raise if trials have ended, and every one of them has failed."""
        records = [] if self.leader else self.ledger.trials()
        if records and all(record.state == "failed" for record in records):
            reasons = {record.reason: record.number for record in reversed(records)}
            lines = [f"  trial {number}: {reason}" for reason, number in reasons.items()][:FAILURE_LIMIT]
            advice = "Mend the cause and search again under another --name."
            raise RunError("\n".join([f"Every trial has failed ({len(records)} so far):", *lines, advice]))

    def _end(self, trial: LiveTrial, outcome: EpochResult, worker: Worker) -> None:
        complete = outcome.report.epoch == outcome.report.epochs
        record = _record(trial, "complete" if complete else "pruned", last=outcome)
        former = self.leader
        leads = leading_trial([record, former] if former else [record]) is record
        self.ledger.end_trial(record, np.stack(trial.predictions), worker.weights() if leads else None)
        if leads:
            self.leader = record
            self.ledger.drop_weights(keeping=record)
        if trial.again:
            self._running.discard(trial.number)
        else:
            self._announce(record)

    def _listeners_to(self, trial: LiveTrial) -> Sequence[Listener]:
        return () if trial.again else self.listeners

    def _announce(self, record: TrialRecord) -> None:
        self._running.discard(record.number)
        self._learn(record)
        for listener in self.listeners:
            listener.trial_ended(record)

    def _learn(self, record: TrialRecord) -> None:
        self._sampler.tell(record)
        self._curves[record.number] = curve_of(record)
        if record.state == "failed":  # It cannot win, so no trial is stopped in its favour.
            del self._curves[record.number]

    def _checkpoint_if_due(self, trial: LiveTrial, worker: Worker) -> None:
        if (began := time.monotonic()) < trial.next_checkpoint:
            return
        history = {
            _HISTORY + "predictions": np.array(trial.predictions),
            _HISTORY + "losses": np.array(trial.losses),
            _HISTORY + "seconds": np.array(trial.seconds),
        }
        self.ledger.save_checkpoint(trial.number, worker.snapshot() | history)
        pause = max(CHECKPOINT_SECONDS, (time.monotonic() - began) / _CHECKPOINT_COST)
        trial.next_checkpoint = time.monotonic() + pause
        trial.workers_lost = 0


def _record(
    trial: LiveTrial, state: State, *, last: EpochResult | None = None, reason: str | None = None
) -> TrialRecord:
    return TrialRecord(
        number=trial.number,
        state=state,
        params=trial.params,
        epochs=len(trial.scores),
        score=last.report.score if last else None,
        reason=reason,
        scores=list(trial.scores),
        losses=list(trial.losses),
        fold_scores=last.fold_scores if last else [],
        slice_confusion=last.slice_confusion if last else None,
        started=trial.started or time.time(),
        seconds=sum(trial.seconds),
    )
