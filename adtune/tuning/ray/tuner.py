"""Launching a search's trials through Ray Tune's ``Tuner``."""

import math
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import ray
from ray import tune

from adtune.tuning.ray.actor import TrialActor
from adtune.tuning.ray.dispatcher import Dispatcher
from adtune.tuning.ray.plugins import LedgerCallback, PruningScheduler, Searcher, Stopper, UserCallbacks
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


def run_trials(
    dispatcher: Dispatcher,
    scratch: Path,
    *,
    deadline: float = math.inf,
    callbacks: Sequence[tune.Callback] = (),
    actor: type[TrialActor] = TrialActor,
) -> None:
    """Until no trial is left, or ``time.monotonic()`` has passed ``deadline``."""
    stopper = Stopper(dispatcher, deadline)
    quiet = warnings.catch_warnings(action="ignore")
    with closing(dispatcher), environment(_TUNE_SETTINGS), quiet, _stopping_on_signals(stopper):
        while not stopper.stopping and dispatcher.controller.next_trial():
            try:
                _tuner(actor, stopper, scratch, callbacks).fit()
                # Tune takes SIGUSR1 for itself, and only that makes it return with trials left.
                if not stopper.stopping and (dispatcher.placements or dispatcher.controller.next_trial()):
                    stopper.cause = SystemExit(128 + signal.SIGUSR1)
            except Exception as error:
                if not stopper.stopping:
                    if not isinstance(error.__cause__, ray.exceptions.RayError):
                        raise
                    dispatcher.lose_all(error.__cause__)
    if stopper.cause:
        raise stopper.cause


def _tuner(
    actor: type[TrialActor], stopper: Stopper, scratch: Path, callbacks: Sequence[tune.Callback]
) -> tune.Tuner:
    return tune.Tuner(
        actor,
        tune_config=tune.TuneConfig(
            search_alg=Searcher(stopper),
            scheduler=PruningScheduler(stopper),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=stopper.dispatcher.controller.ledger.search.id,
            storage_path=str(scratch / "tune"),
            stop=stopper,
            callbacks=[LedgerCallback(stopper), *([UserCallbacks(stopper, callbacks)] if callbacks else [])],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )


@contextmanager
def _stopping_on_signals(stopper: Stopper) -> Iterator[None]:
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
