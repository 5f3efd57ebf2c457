"""A trial as its worker runs it: train an epoch, and score it by subject."""

from collections.abc import Mapping

import numpy as np
import torch

from adtune.metrics import by_subject, fold_members, score
from adtune.settings import Settings
from adtune.training.data.fold_data import FoldData
from adtune.training.trainer import Trainer
from adtune.tuning.search.listeners import EpochReport, FoldProgress
from adtune.tuning.search.messages import Assignment, EpochResult

_USABLE_GPU_MEMORY = 0.85


class TrialRun:
    def __init__(
        self,
        params: Mapping[str, object],
        assignment: Assignment,
        data: FoldData,
        backbone: Mapping[str, np.ndarray] | None = None,
        snapshot: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self._objective = objective = assignment.objective
        settings = Settings.from_params(params)
        self._planned = settings.optimisation.epochs
        device, memory = "cpu", assignment.memory
        # A worker can see GPUs that it was not given, and a share of one does not limit its memory.
        if assignment.gpus and can_use_gpu():
            whole = torch.cuda.get_device_properties(0).total_memory
            device, memory = "cuda", int(whole * assignment.gpus * _USABLE_GPU_MEMORY)
        self.trainer = Trainer(
            data,
            settings,
            seed=objective.seed,
            device=device,
            threads=assignment.threads,
            engine=assignment.options.engine,
            memory=memory,
            backbone=backbone,
        )
        if snapshot is not None:
            self.trainer.restore(snapshot)
        self._fold_epochs, self._epochs = self.trainer.fold_epochs(), self.trainer.epochs()

    def advance(self) -> EpochResult | FoldProgress:
        if position := next(self._fold_epochs, None):
            return FoldProgress(fold=position[0] + 1, epoch=position[1], epochs=self._planned)
        objective, epoch = self._objective, next(self._epochs)
        # Scored at the precision that is stored, so that the ledger's predictions give the same score.
        predictions = by_subject(epoch.probabilities, objective.scan_subjects).astype(np.float32)
        in_folds = fold_members(objective.folds, len(predictions))
        return EpochResult(
            report=EpochReport(
                epoch=epoch.number,
                epochs=self._planned,
                score=score(objective.metric, objective.labels, predictions, objective.folds),
                loss=float(epoch.losses.mean()),
                learning_rate=epoch.learning_rate,
                scan_steps=epoch.scan_steps,
                seconds=epoch.seconds,
            ),
            predictions=predictions,
            fold_scores=[
                score(objective.metric, objective.labels[own], predictions[own]) for own in in_folds
            ],
            slice_confusion=None if epoch.slice_confusion is None else epoch.slice_confusion.tolist(),
            interruptible=self.trainer.together,
        )


def can_use_gpu() -> bool:
    return torch.cuda.is_available()


def reason_for(error: Exception) -> str:
    text = " ".join(str(error).split())[:500]
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in text:
        return f"Out of memory. Try a smaller network or batch. {text}".strip()
    return f"{type(error).__name__}: {text}"
