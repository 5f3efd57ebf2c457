"""The Tune trainable: a worker process that runs one trial after another.

Tune keeps every trial's configuration for good, so that holds only the resources. The actor reports
that it is idle, and the driver then sends it the trial and the scans. Results go back the same way,
which is why workers need no shared storage.
"""

import gc
import os
import time
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from adtune.errors import InputError, RunError
from adtune.gc_control import collection_paused
from adtune.training.data.fold_data import FoldData
from adtune.tuning.ray.runtime import USER_HOME
from adtune.tuning.search.listeners import TurnReport
from adtune.tuning.search.messages import Assignment, Failure, Outcome
from adtune.workspace.searches.ledger import Arrays

if TYPE_CHECKING:
    from adtune.tuning.ray.trial import TrialRun

_PARCEL_BYTES = 64 * 2**20
_IDLE_SECONDS = 0.05


class TrialActor(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}])

    def __repr__(self) -> str:
        return f"{self.config['search']} trials"  # Ray's dashboard reads this once, and actors are reused.

    def setup(self, config: dict[str, Any]) -> None:
        if USER_HOME in os.environ:  # Compiled kernels are cached there.
            os.environ["HOME"] = os.environ[USER_HOME]
        self._run: TrialRun | None = None
        self._error: Exception | None = None
        self._parcel: Arrays = {}
        self._greeting = {
            "node": ray.get_runtime_context().get_node_id(),
            "version": version("adtune"),
            "has_gpu": self.load(),
        }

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
        self._run, self._error, self._parcel = None, None, {}

    def begin(
        self, assignment: Assignment, data: FoldData, backbone: Arrays | None, snapshot: Arrays | None
    ) -> None:
        from adtune.tuning.ray.trial import TrialRun

        try:
            self._run = TrialRun(assignment, data, backbone, snapshot)
        except Exception as error:
            self._error = error  # Nobody waits for this call, so the next step reports it.

    def step(self) -> dict[str, Any]:
        return self._greeting | {"outcome": self.advance()}

    def advance(self) -> Outcome | TurnReport | Failure | None:
        from adtune.tuning.ray.trial import reason_for

        try:
            if self._error is not None:
                raise self._error
            if self._run is not None:
                return self._run.advance()
        except (InputError, RunError) as error:
            return Failure(str(error))
        except Exception as error:
            # Tune retires an actor that raises. After an error of its GPU, it would fail every later trial.
            raise RunError(reason_for(error)) from error
        if self.iteration > 0:
            time.sleep(_IDLE_SECONDS)  # The scans are still being filtered.
        return None

    def use_threads(self, threads: int) -> None:
        if self._run is not None:
            self._run.trainer.threads = threads

    def pack_snapshot(self) -> Arrays:
        assert self._run is not None
        self._parcel = self._run.trainer.snapshot()
        return self.hand_over()

    def pack_weights(self) -> Arrays:
        assert self._run is not None
        weights = self._run.trainer.weights()
        self.cleanup()
        self._parcel = weights
        return self.hand_over()

    def hand_over(self) -> Arrays:
        """The next part of what was packed. It is forgotten here, so gigabytes are never held twice."""
        part: Arrays = {}
        while self._parcel and sum(array.nbytes for array in part.values()) < _PARCEL_BYTES:
            part.update([self._parcel.popitem()])
        return part
