"""What a model family provides. By default, a family is fed normalised scans or slices.

``settings.py`` reads the families, and a search's driver does so without torch. So a family's module imports
torch, and the modules that need it, inside its methods, and ``adtune.settings`` only for annotations.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from adtune.models.layout import SampleLayout, Shape

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Generator, Tensor, device, nn

    from adtune.kernels.engine import Engine
    from adtune.models.network import Network
    from adtune.settings import Architecture, Settings
    from adtune.training.data.feeds import Feed
    from adtune.training.data.fold_data import FoldData

SLICE_KEYS = ("slice_axis", "slice_start", "slice_stop", "slice_step")


class Cost(NamedTuple):
    """Of one fold's body, which is the network before its dense layers."""

    parameters: int
    features: int
    multiplications: int  # In a forward pass of one sample
    activations: int  # Values held for one sample's backward pass


class Dataset(NamedTuple):
    """A cohort, ready for one trial."""

    samples: Tensor  # On the device, or on the host if they must be streamed
    feed: Callable[[Sequence[int]], Feed]  # For a group of folds
    weights: Mapping[str, Tensor]  # What prediction needs to repeat the feed, named PART.NAME


class Family(ABC):
    """One trial's model, for scans of ``shape``. ``pretrained`` is what ``fetch`` gave."""

    keys: ClassVar[tuple[str, ...]] = ()  # A key that a family lists has an effect only with those that do.
    sliced: ClassVar[bool] = False  # Whether a sample is a slice, and not a whole scan

    def __init__(
        self, settings: Settings, shape: Shape, pretrained: Mapping[str, ndarray] | None = None
    ) -> None:
        self.settings, self.pretrained = settings, pretrained
        self.layout = SampleLayout(shape, settings.input if self.sliced else None)

    @property
    def fused(self) -> bool:
        """Whether the body runs on the fused kernels, and not on PyTorch's own layers."""
        return False

    @staticmethod
    def source(architecture: Architecture) -> tuple[str, ...]:
        """Names what a search must ``fetch``, once for all trials with that name. Empty if nothing."""
        return ()

    @staticmethod
    def fetch(architecture: Architecture) -> dict[str, ndarray]:
        return {}

    def check(self) -> None:  # noqa: B027
        """Raise an ``InputError`` if the body cannot be built for these samples."""

    @abstractmethod
    def cost(self) -> Cost:
        """A part that is fetched and frozen is left out."""

    def flops_per_second(self, engine: str) -> float:
        """What one recent core sustains."""
        return 60e9 if self.sliced else 30e9

    @abstractmethod
    def body(self, generators: Sequence[Generator], engine: Engine, mixed: bool) -> tuple[nn.Module, int]:
        """A module from the feed's (F, B, ...), and its number of features. Each fold has a generator."""

    def network(self, classes: int, seeds: Sequence[int], engine: Engine, *, mixed: bool = False) -> Network:
        """The body and the dense layers, for a fold of each seed. ``mixed`` allows bfloat16."""
        import torch

        from adtune.models.network import Network

        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        return Network(self.settings.architecture, *self.body(generators, engine, mixed), classes, generators)

    def samples(self, scans: Tensor) -> Tensor:
        """(N, X, Y, Z) as (N, samples per scan, ...)."""
        return self.layout.samples(scans)

    def dataset(self, data: FoldData, engine: Engine, device: device, spare_bytes: int) -> Dataset:
        from adtune.training.data import device_cache, feeds, normalisation

        fitted = normalisation.fit_normalisation(data.statistics, self.settings.input)
        return Dataset(
            self.samples(device_cache.cached_scans(data, device, spare_bytes)),
            lambda folds: feeds.normalised_feed(self.layout, fitted.of(folds, device), engine),
            {f"input.{name}": part for name, part in fitted.parts.items()},
        )

    def prediction_feeds(self, weights: Mapping[str, Mapping[str, Tensor]]) -> list[Feed]:
        """One for each fold, or one for all, from the parts of ``Dataset.weights``. Differentiable."""
        from adtune.kernels import reference
        from adtune.training.data import feeds, normalisation

        fitted = normalisation.Normalisation(**weights["input"])
        folds = range(len(fitted.scale))
        return [feeds.normalised_feed(self.layout, fitted.of([fold], "cpu"), reference) for fold in folds]
