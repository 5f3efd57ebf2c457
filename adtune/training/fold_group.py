"""The training loop, for folds that take their steps in the same calls."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from adtune.errors import RunError
from adtune.kernels.engine import Engine
from adtune.training.cuda_graph import CudaGraph
from adtune.training.data.batches import epoch_batches, scoring_rows
from adtune.training.data.fold_data import FoldData
from adtune.training.data.sample_buffer import SampleBuffer
from adtune.training.families.base import Dataset, Family
from adtune.training.optimiser import Optimiser, learning_rate

_SETTLING_STEPS = 40  # After which 1.5% of the old running statistics is left
_SCORING_VOLUMES = {"cpu": 2, "cuda": 4}
_SCORING_SLICES = {"cpu": 32, "cuda": 128}


class Diverged(RunError):
    """A loss or a probability is no longer finite."""


class GroupEpoch(NamedTuple):
    losses: np.ndarray  # (folds,) in training
    probabilities: list[np.ndarray]  # Each fold's (held-out scans, samples per scan, classes)
    seconds: float


class FoldGroup:
    def __init__(
        self,
        folds: Sequence[int],
        data: FoldData,
        family: Family,
        dataset: Dataset,
        *,
        seed: int,
        engine: Engine,
        device: torch.device,
        graphs: bool,
    ) -> None:
        self.folds, self._data, self._settings, self._layout = folds, data, family.settings, family.layout
        self._seed, self._device = seed, device
        spec = family.settings.optimisation
        seeds = [int(np.random.default_rng([seed, fold]).integers(2**32)) for fold in folds]
        self._network = family.network(data.classes, seeds, engine, mixed=True).to(device)
        self._optimiser = Optimiser(list(self._network.parameters()), spec)
        self._averaged_epochs = round(spec.weight_averaging * spec.epochs)
        self._average = [
            torch.zeros_like(each) for each in self._network.parameters() if self._averaged_epochs > 1
        ]

        scoring_size = (_SCORING_SLICES if family.sliced else _SCORING_VOLUMES)[device.type]
        self._scoring_rows = scoring_rows(data, family.layout, folds, scoring_size)
        self._buffer = SampleBuffer(dataset.samples, device, len(folds) * max(scoring_size, spec.batch_size))
        self._feed = dataset.feed(folds)
        self._drawn: dict[int, list[Tensor]] = {}
        self._graphs = {step: CudaGraph() for step in ("train", "score") if graphs}

    def run_epoch(self, epoch: int, threads: int) -> GroupEpoch:
        """Train for one epoch, counted from 1, and score the held-out scans."""
        torch.set_num_threads(threads)
        start = time.perf_counter()
        losses, probabilities = self._train(epoch), self._score()
        if not all(np.isfinite(values).all() for values in (losses, *probabilities)):
            raise Diverged(f"Training diverged in epoch {epoch}. Try a lower learning rate.")
        return GroupEpoch(losses, probabilities, time.perf_counter() - start)

    def weights(self) -> dict[str, np.ndarray]:
        """Each fold's tensors, without the fold axis. On a CPU they are views."""
        return {
            f"fold{fold}.{name}": value[position].cpu().numpy()
            for position, fold in enumerate(self.folds)
            for name, value in self._network.state_dict().items()
        }

    def state(self) -> Iterator[tuple[str, Tensor]]:
        """Every tensor that changes in training, with its leading fold axis if it has one."""
        yield from self._network.state_dict().items()
        for kind, tensors in {**self._optimiser.state, "average": self._average}.items():
            yield from ((f"{kind}.{index}", each) for index, each in enumerate(tensors))

    def _train(self, epoch: int) -> np.ndarray:
        self._network.train()
        self._optimiser.rate.fill_(learning_rate(self._settings.optimisation, epoch))
        batches = self._drawn.pop(epoch, None) or self._batches(epoch)
        losses = self._run(self._training_step, batches, self._graphs.get("train"))
        if self._average:
            self._update_average(epoch, batches)
        self._drawn = {epoch + 1: self._batches(epoch + 1)}  # A GPU is still busy with this epoch.
        return losses.mean(0).cpu().numpy()

    def _score(self) -> list[np.ndarray]:
        self._network.eval()
        steps = self._run(self._scoring_step, [self._scoring_rows], self._graphs.get("score"))
        listed, per_scan = steps.transpose(0, 1).flatten(1, 2).cpu().numpy(), self._layout.count
        counts = [len(self._data.validation_scans(fold)) for fold in self.folds]
        return [
            rows[: count * per_scan].reshape(count, per_scan, -1)
            for rows, count in zip(listed, counts, strict=True)
        ]

    def _batches(self, epoch: int) -> list[Tensor]:
        drawn = epoch_batches(
            self._data, self._settings, self._layout, self.folds, seed=self._seed, epoch=epoch
        )
        return [field for field in drawn if field is not None]

    def _run(self, step: Callable[..., Tensor], batches: Sequence[Tensor], graph: CudaGraph | None) -> Tensor:
        """Call ``step`` on each batch, whose first field is the rows, without waiting for the device."""
        on_device = [field.to(self._device) for field in batches]
        results = []
        for host_rows, *batch in zip(batches[0], *on_device, strict=True):
            self._buffer.load(host_rows)
            results.append((graph.run(step, *batch) if graph else step(*batch)).clone())
        return torch.stack(results)

    def _losses(
        self, rows: Tensor, targets: Tensor, dropout_keys: Tensor, gain: Tensor, warp: Tensor | None = None
    ) -> Tensor:
        logits = self._network(self._feed(self._buffer, rows, gain, warp), dropout_keys)
        return (logits.log_softmax(-1) * targets).sum((1, 2)) / -rows.shape[1]

    def _training_step(self, *batch: Tensor) -> Tensor:
        losses = self._losses(*batch)
        self._optimiser.step(losses.sum())
        return losses.detach()

    @torch.no_grad()
    def _scoring_step(self, rows: Tensor) -> Tensor:
        gain = torch.ones(rows.shape, device=rows.device)
        return self._network(self._feed(self._buffer, rows, gain, None)).softmax(-1)

    @torch.no_grad()
    def _update_average(self, epoch: int, batches: Sequence[Tensor]) -> None:
        remaining = self._settings.optimisation.epochs - epoch
        if remaining >= self._averaged_epochs:
            return
        for average, parameter in zip(self._average, self._network.parameters(), strict=True):
            average.add_(parameter, alpha=1 / self._averaged_epochs)
            if remaining == 0:
                parameter.copy_(average)
        if remaining == 0:
            # The batch-norm statistics must be those of the new weights.
            steps = torch.arange(_SETTLING_STEPS) % len(batches[0])
            self._run(self._losses, [field[steps] for field in batches], None)
