"""The training loop, for folds that take their steps in the same calls."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from adtune.kernels.engine import Engine
from adtune.models.layout import sample_layout
from adtune.models.network import Network
from adtune.settings import Settings
from adtune.training.cuda_graph import Captured
from adtune.training.data.batches import plan_epoch, plan_scoring
from adtune.training.data.datasets import Supply
from adtune.training.data.fold_data import FoldData
from adtune.training.data.sample_buffer import SampleBuffer
from adtune.training.optimiser import Optimiser, learning_rate

_SETTLING_STEPS = 40  # After which 1.5% of the old running statistics is left
_SCORING_VOLUMES = {"cpu": 2, "cuda": 4}
_SCORING_SLICES = {"cpu": 32, "cuda": 128}


class FoldGroup:
    def __init__(
        self,
        folds: Sequence[int],
        data: FoldData,
        settings: Settings,
        supply: Supply,
        *,
        seed: int,
        engine: Engine,
        device: torch.device,
        captured: bool,
    ) -> None:
        self.folds, self._data, self._settings = folds, data, settings
        self._seed, self._device = seed, device
        self._per_scan, shape = sample_layout(settings, data.scans.shape[1:])
        seeds = [int(np.random.default_rng([seed, fold]).integers(2**32)) for fold in folds]
        self.network = Network(
            settings.architecture, shape, data.classes,
            seeds=seeds, engine=engine, backbone=supply.backbone, mixed=True,
        ).to(device)  # fmt: skip
        self._optimiser = Optimiser(list(self.network.parameters()), settings.optimisation)
        self._averaged_epochs = round(settings.optimisation.weight_averaging * settings.optimisation.epochs)
        self._average = [torch.zeros_like(each) for each in self.network.parameters() if self._averages]

        scoring_size = (_SCORING_VOLUMES if len(shape) == 3 else _SCORING_SLICES)[device.type]
        self._scoring_rows = plan_scoring(data, self._per_scan, folds, scoring_size)
        largest_step = len(folds) * max(scoring_size, settings.optimisation.batch_size)
        self._buffer = SampleBuffer(supply.samples, device, largest_step)
        self._feed = supply.feed(folds)
        self._planned: dict[int, list[Tensor]] = {}
        self._captured = {step: Captured(getattr(self, step)) for step in ("_train", "_score") if captured}

    @property
    def _averages(self) -> bool:
        return self._averaged_epochs > 1

    def train(self, epoch: int) -> np.ndarray:
        """Train for one epoch, counted from 1, and give each fold's mean loss."""
        self.network.train()
        self._optimiser.rate.fill_(learning_rate(self._settings.optimisation, epoch))
        plan = self._planned.pop(epoch, None) or self._plan(epoch)
        losses = self._run(self._captured.get("_train", self._train), plan)
        if self._averages:
            self._update_average(epoch, plan)
        self._planned = {epoch + 1: self._plan(epoch + 1)}  # A GPU is still busy with this epoch.
        return losses.mean(0).cpu().numpy()

    def score(self) -> list[np.ndarray]:
        """Each fold's probabilities (held-out scans, samples per scan, classes)."""
        self.network.eval()
        steps = self._run(self._captured.get("_score", self._score), [self._scoring_rows])
        listed = steps.transpose(0, 1).flatten(1, 2).cpu().numpy()
        counts = [len(self._data.validation_scans(fold)) for fold in self.folds]
        return [
            rows[: count * self._per_scan].reshape(count, self._per_scan, -1)
            for rows, count in zip(listed, counts, strict=True)
        ]

    def state(self) -> Iterator[tuple[str, Tensor]]:
        """Every tensor that changes in training, with its leading fold axis if it has one."""
        yield from self.network.state_dict().items()
        for kind, tensors in {**self._optimiser.state, "average": self._average}.items():
            yield from ((f"{kind}.{index}", each) for index, each in enumerate(tensors))

    def close(self) -> None:
        """The graphs refer back to this group, which would keep its memory until a collection."""
        self._captured.clear()

    def _plan(self, epoch: int) -> list[Tensor]:
        batches = plan_epoch(self._data, self._settings, self.folds, seed=self._seed, epoch=epoch)
        return [field for field in batches if field is not None]

    def _run(self, step: Callable[..., Tensor], plan: Sequence[Tensor]) -> Tensor:
        """Call ``step`` along the plan, whose first field is the rows, without waiting for the device."""
        on_device = [field.to(self._device) for field in plan]
        results = []
        for host_rows, *arguments in zip(plan[0], *on_device, strict=True):
            self._buffer.show(host_rows)
            results.append(step(*arguments).clone())
        return torch.stack(results)

    def _losses(
        self, rows: Tensor, targets: Tensor, dropout_keys: Tensor, gain: Tensor, warp: Tensor | None = None
    ) -> Tensor:
        logits = self.network(self._feed(self._buffer, rows, gain, warp), dropout_keys)
        return (logits.log_softmax(-1) * targets).sum((1, 2)) / -rows.shape[1]

    def _train(self, *batch: Tensor) -> Tensor:
        losses = self._losses(*batch)
        self._optimiser.step(losses.sum())
        return losses.detach()

    @torch.no_grad()
    def _score(self, rows: Tensor) -> Tensor:
        gain = torch.ones(rows.shape, device=rows.device)
        return self.network(self._feed(self._buffer, rows, gain, None)).softmax(-1)

    @torch.no_grad()
    def _update_average(self, epoch: int, plan: Sequence[Tensor]) -> None:
        remaining = self._settings.optimisation.epochs - epoch
        if remaining >= self._averaged_epochs:
            return
        for average, parameter in zip(self._average, self.network.parameters(), strict=True):
            average.add_(parameter, alpha=1 / self._averaged_epochs)
            if remaining == 0:
                parameter.copy_(average)
        if remaining == 0:
            # The batch-norm statistics must be those of the new weights.
            steps = torch.arange(_SETTLING_STEPS) % len(plan[0])
            self._run(self._losses, [field[steps] for field in plan])
