"""Ray Tune's loop, with its searcher, scheduler and stopper all answering from one dispatcher."""

import math
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from adtune.tuning.ray.actor import TrialActor
from adtune.tuning.ray.placement import Dispatcher
from adtune.tuning.ray.process import environment

# The ledger is the record, so Tune's own logs and snapshots, which grow with every trial, are off.
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Stopper(tune.Stopper):
    """Ends the loop at the deadline, or for an exception that Tune would swallow or wrap."""

    def __init__(self, dispatcher: Dispatcher, deadline: float) -> None:
        self._dispatcher, self._deadline = dispatcher, deadline
        self.cause: BaseException | None = None

    @property
    def stopping(self) -> bool:
        # A search without a complete trial has no result, so it gets the time to finish one.
        late = time.monotonic() > self._deadline and self._dispatcher.controller.leader is not None
        return self.cause is not None or late

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.cause = self.cause or error

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        with self.catching():
            self._dispatcher.watch_nodes()
        if not self.stopping:
            return False
        for placement in self._dispatcher.placements.values():
            if placement.actor is not None:
                ray.kill(placement.actor)  # Tune would wait for the epoch to end.
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune copies the stopper into each trial's specification, and pickles it in its last snapshot."""
        return tune.stopper.NoopStopper, ()


class _Searcher(Searcher):
    def __init__(self, dispatcher: Dispatcher, stopper: _Stopper) -> None:
        super().__init__()
        self._dispatcher, self._stopper = dispatcher, stopper

    def suggest(self, trial_id: str) -> Any:
        """A configuration, None for not yet, or ``FINISHED``."""
        with self._stopper.catching():
            if not self._stopper.stopping and (placement := self._dispatcher.place(trial_id)):
                return {
                    "search": self._dispatcher.controller.ledger.search.name,
                    "cpus": placement.request.cpus,
                    "gpus": placement.request.gpus,
                }
        # While any trial runs, its worker may yet die and bring it back to the queue.
        return None if self._dispatcher.placements and not self._stopper.stopping else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has seen the last report."""


class _Scheduler(FIFOScheduler):
    def __init__(self, dispatcher: Dispatcher, stopper: _Stopper) -> None:
        super().__init__()
        self._dispatcher, self._stopper = dispatcher, stopper

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials by itself. The inherited choice reads all trials at every step."""

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._stopper.catching():
            if self._dispatcher.receive(trial.trial_id, trial.temporary_state.ray_actor, result):
                return TrialScheduler.CONTINUE
        return TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with self._stopper.catching():
            if not self._stopper.stopping:
                self._dispatcher.lose(trial.trial_id, _error_of(trial))


def _error_of(trial: Trial) -> BaseException:
    if trial.pickled_error_file is None:
        _, _, text = Path(trial.error_file).read_text("utf-8").partition("\n")  # After a heading
        return RuntimeError(text)
    return cloudpickle.loads(Path(trial.pickled_error_file).read_bytes())  # Tune wrote it just now.


def run_trials(
    dispatcher: Dispatcher, scratch: Path, *, deadline: float = math.inf, actor: type[TrialActor] = TrialActor
) -> None:
    """Until no trial is left, or ``time.monotonic()`` has passed ``deadline``."""
    stopper = _Stopper(dispatcher, deadline)
    with environment(_TUNE_SETTINGS), warnings.catch_warnings(action="ignore"), _stopping_on_signals(stopper):
        while not stopper.stopping and not dispatcher.finished:
            try:
                tune.run(
                    actor,
                    name=dispatcher.controller.ledger.search.id,
                    search_alg=_Searcher(dispatcher, stopper),
                    scheduler=_Scheduler(dispatcher, stopper),
                    stop=stopper,
                    num_samples=-1,
                    reuse_actors=True,
                    storage_path=str(scratch / "tune"),
                    trial_dirname_creator=lambda trial: trial.trial_id,
                    raise_on_failed_trial=False,
                    verbose=0,
                )
            except Exception as error:
                if not stopper.stopping:
                    if not isinstance(error.__cause__, ray.exceptions.RayError):
                        raise
                    dispatcher.lose_all(error.__cause__)
    if stopper.cause:
        raise stopper.cause


@contextmanager
def _stopping_on_signals(stopper: _Stopper) -> Iterator[None]:
    """Stop between two steps of the loop. A second signal does not wait for that."""

    def stop(number: int, frame: object) -> None:
        cause = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        if stopper.cause and not isinstance(stopper.cause, Exception):
            raise cause
        stopper.cause = cause

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1) if on_main_thread else ()
    former = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
