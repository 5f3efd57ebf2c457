"""adtune's searcher, scheduler, callbacks and stopper, in the order in which Tune calls them for a trial.

Tune's own ``OptunaSearch`` and ``ASHAScheduler`` keep their state in pickles that a killed search does not
write. These take it from the ledger, through the dispatcher's controller.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.callback import CallbackList
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from adtune.errors import InputError
from adtune.tuning.ray.actor import MESSAGE
from adtune.tuning.ray.dispatcher import Dispatcher
from adtune.tuning.ray.internals import actor_of, error_of

_LONGEST_WAIT = 120.0  # Seconds for the oldest trial without a worker, after which it gets the next free one


def check_callbacks(callbacks: object) -> None:
    if not (
        isinstance(callbacks, list | tuple) and all(isinstance(each, tune.Callback) for each in callbacks)
    ):
        raise InputError(f"'callbacks' must be a list of Ray Tune callbacks, not {callbacks!r}.")


class Stopper(tune.Stopper):
    """Ends the search at the deadline, or for an exception that Tune would swallow or wrap."""

    def __init__(self, dispatcher: Dispatcher, deadline: float) -> None:
        self.dispatcher, self._deadline = dispatcher, deadline
        self.cause: BaseException | None = None

    @property
    def stopping(self) -> bool:
        # A search without a complete trial has no result, so it gets the time to finish one.
        late = time.monotonic() > self._deadline and self.dispatcher.controller.leader is not None
        return self.cause is not None or late

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.cause = self.cause or error

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Stops a trial that the driver has given up."""
        return trial_id not in self.dispatcher.placements

    def stop_all(self) -> bool:
        with self.catching():
            self.dispatcher.watch_nodes()
        if not self.stopping:
            return False
        for placement in self.dispatcher.placements.values():
            if placement.actor is not None:
                ray.kill(placement.actor)  # Tune would wait for the epoch to end.
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune copies the stopper into each trial's specification."""
        return tune.stopper.NoopStopper, ()


class _Plugin:
    def __init__(self, stopper: Stopper, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stopper, self._dispatcher = stopper, stopper.dispatcher

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its plug-ins for ``Tuner.restore``. A search continues from its ledger instead."""
        return object, ()


class Searcher(_Plugin, tune.search.Searcher):
    def suggest(self, trial_id: str) -> Any:
        """The next trial's settings, None for not yet, or ``FINISHED``."""
        with self._stopper.catching():
            if not self._stopper.stopping and (placement := self._dispatcher.place(trial_id)):
                return placement.trial.params
        # While any trial runs, its worker may yet die and bring it back to the queue.
        return None if self._dispatcher.placements and not self._stopper.stopping else self.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The sampler learns of a trial once it is in the ledger."""


class PruningScheduler(_Plugin, FIFOScheduler):
    def __init__(self, stopper: Stopper) -> None:
        super().__init__(stopper)
        self._pending: deque[Trial] = deque()
        self._last_progress = time.monotonic()

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        placement = self._dispatcher.placements[trial.trial_id]
        trial.custom_trial_name = placement.name
        trial.update_resources(tune.PlacementGroupFactory([placement.request.bundle]))
        self._pending.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune gives a free worker to the newest trial. On a busy cluster, older ones would never get one.

        This is done rarely, because it ends any worker that is just starting for the older trial.
        """
        if not self._pending or self._pending[0].status != Trial.PENDING:
            self._last_progress = time.monotonic()
        while self._pending and self._pending[0].status != Trial.PENDING:
            self._pending.popleft()
        overdue = time.monotonic() - self._last_progress >= _LONGEST_WAIT
        return self._pending[0] if self._pending and overdue else None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        live = self._dispatcher.placements[trial.trial_id].trial
        return self.STOP if self._dispatcher.controller.should_prune(live, result[MESSAGE]) else self.CONTINUE


class LedgerCallback(_Plugin, tune.Callback):
    def on_trial_result(self, iteration: int, trials: Any, trial: Trial, result: Any, **info: Any) -> None:
        message = result.pop(MESSAGE)  # Tune keeps each trial's last result for good.
        with self._stopper.catching():
            if trial.trial_id in self._dispatcher.placements:
                self._dispatcher.receive(trial.trial_id, actor_of(trial), message, last=result["done"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        """Tune's own retry would start from the first epoch, so the trial comes back under a new id."""
        with self._stopper.catching():
            if not self._stopper.stopping:
                self._dispatcher.lose(trial.trial_id, error_of(trial))


class UserCallbacks(_Plugin, CallbackList):
    """They see one result for each epoch. The others only tell the driver how a worker is getting on."""

    def on_trial_start(self, **info: Any) -> None:  # type: ignore[override]
        """Tune's folder for a trial is temporary, so it becomes a link to one in the workspace."""
        number = self._dispatcher.placements[info["trial"].trial_id].trial.number
        kept = self._dispatcher.controller.ledger.folder / "tune" / f"trial-{number}"
        own = Path(info["trial"].local_path)
        kept.mkdir(parents=True, exist_ok=True)
        own.rmdir()
        own.symlink_to(kept)
        super().on_trial_start(**info)

    def on_trial_result(self, **info: Any) -> None:  # type: ignore[override]
        if "epoch" in info["result"]:
            with self._stopper.catching():
                super().on_trial_result(**info)

    def on_trial_complete(self, **info: Any) -> None:  # type: ignore[override]
        """A failure that leaves the worker fit for the next trial is no error to Tune."""
        failed = "epoch" not in info["trial"].last_result
        with self._stopper.catching():
            (super().on_trial_error if failed else super().on_trial_complete)(**info)
