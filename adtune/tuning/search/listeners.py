"""How tracking and progress displays follow a search."""

from dataclasses import dataclass

from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import Links, Params, TrialRecord


@dataclass(frozen=True, kw_only=True)
class EpochReport:
    """Epoch ``epoch`` of ``epochs``, from 1. ``scan_steps`` and ``seconds`` are this epoch's alone."""

    epoch: int
    epochs: int
    score: float | None
    loss: float
    learning_rate: float
    scan_steps: int
    seconds: float


@dataclass(frozen=True, kw_only=True)
class FoldProgress:
    """How far folds that run one after another have come. ``fold`` and ``epoch`` count from 1."""

    fold: int
    epoch: int
    epochs: int


class Listener:
    """Every method is called on the driver's scheduling thread, and must return quickly."""

    def search_started(self, ledger: Ledger, links: Links) -> None:
        """Also called when a search continues; the ledger then has trials already."""

    def budget_known(self, trials: int | None, seconds: float) -> None:
        """The trials in all, which for a grid may be fewer than were asked for, and the time allowed."""

    def trial_started(self, number: int, params: Params) -> None:
        """Called again for a trial that continues after an interruption or the loss of its worker."""

    def epoch_ended(self, number: int, report: EpochReport) -> None:
        """A trial that continues may repeat its last few epochs."""

    def fold_progressed(self, number: int, report: FoldProgress) -> None:
        """Only for folds that run one after another, whose scored epochs all come after the last fold."""

    def trial_ended(self, record: TrialRecord) -> None:
        """Called once the record is in the ledger."""

    def search_ended(self, ledger: Ledger) -> None:
        """Also called after an error or an interruption; ``ledger.unfinished()`` was cut short."""
