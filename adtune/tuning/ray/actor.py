"""The Tune trainable: a worker process that runs one trial after another.

A trial's settings are its Tune config. The driver sends the scans in ``begin``, and fetches checkpoints and
weights in the same way, because Tune's own checkpoints need storage that all nodes share.
"""

import gc
import math
import os
import platform
import time
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from adtune.errors import InputError, RunError
from adtune.gc_control import collection_paused
from adtune.training.data.fold_data import FoldData
from adtune.tuning.ray.runtime import USER_HOME
from adtune.tuning.search.messages import Assignment, EpochResult, Failure, Message, WorkerInfo
from adtune.workspace.searches.ledger import Arrays

if TYPE_CHECKING:
    from adtune.tuning.ray.trial import TrialRun

MESSAGE = "adtune_message"  # In a Tune result, the part that is for the driver alone

_PART_BYTES = 64 * 2**20
_IDLE_SECONDS = 0.05


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        if USER_HOME in os.environ:  # Compiled kernels are cached there.
            os.environ["HOME"] = os.environ[USER_HOME]
        self._run: TrialRun | None = None
        self._outcome: Message | Exception | None = None
        self._packed: Arrays = {}
        node = ray.get_runtime_context().get_node_id()
        self._info = WorkerInfo(
            node=node, host=platform.node(), pid=os.getpid(), version=version("adtune"), has_gpu=self.load()
        )

    def load(self) -> bool:
        """Import what training needs, which the driver does without. True if there is a GPU to use."""
        with collection_paused():
            from adtune.tuning.ray.trial import can_use_gpu

            gc.freeze()  # What the libraries made lasts, so no collection need look at it.
        return bool(ray.get_gpu_ids()) and can_use_gpu()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        if self._run is not None:
            self._run.trainer.close()
        self._run, self._outcome, self._packed = None, None, {}

    def begin(
        self, assignment: Assignment, data: FoldData, backbone: Arrays | None, snapshot: Arrays | None
    ) -> None:
        self._metric = assignment.objective.metric
        try:
            self._run = self.new_run(assignment, data, backbone, snapshot)
        except Exception as error:
            self._outcome = error  # Nobody waits for this call, so the next step reports it.

    def new_run(self, *inputs: Any) -> "TrialRun":
        from adtune.tuning.ray.trial import TrialRun

        return TrialRun(self.config, *inputs)

    def run_epoch(self, threads: int) -> None:
        """The driver calls this before each ``step``, as a task that is named after the trial.

        Ray's dashboard has no other place for the name: Tune's tasks all have one name, and so has an actor.
        """
        try:
            if self._run is not None:
                self._run.trainer.threads = threads
                self._outcome = self._run.advance()
        except Exception as error:
            self._outcome = error

    def step(self) -> dict[str, Any]:
        outcome, self._outcome = self._outcome, None
        if isinstance(outcome, InputError | RunError):  # If it were raised, Tune would replace the worker.
            return {MESSAGE: Failure(str(outcome)), "done": True}
        if isinstance(outcome, Exception):  # After an error of its GPU, a worker would fail every trial.
            from adtune.tuning.ray.trial import reason_for

            raise RunError(reason_for(outcome)) from outcome
        if outcome is None and self.iteration > 0:
            time.sleep(_IDLE_SECONDS)  # The scans are still being filtered.
        if not isinstance(outcome, EpochResult):
            return {MESSAGE: outcome or self._info}
        report = outcome.report
        return {
            MESSAGE: outcome,
            self._metric: math.nan if report.score is None else report.score,
            "loss": report.loss,
            "epoch": report.epoch,
            "training_iteration": report.epoch,
            "time_this_iter_s": report.seconds,
            "done": report.epoch == report.epochs,
        }

    def pack_snapshot(self) -> Arrays:
        assert self._run is not None
        self._packed = self._run.trainer.snapshot()
        return self.next_part()

    def pack_weights(self) -> Arrays:
        assert self._run is not None
        weights = self._run.trainer.weights()
        self.cleanup()
        self._packed = weights
        return self.next_part()

    def next_part(self) -> Arrays:
        """Of what was packed. It is forgotten here, so gigabytes are never held twice."""
        part: Arrays = {}
        while self._packed and sum(array.nbytes for array in part.values()) < _PART_BYTES:
            part.update([self._packed.popitem()])
        return part
