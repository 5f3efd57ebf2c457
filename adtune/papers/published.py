"""The 24 result rows of the two papers, and the space that reruns each."""

import json
from dataclasses import dataclass
from importlib.resources import files

from adtune.errors import InputError, suggestion
from adtune.tasks import builtin_task

PAPERS = ("filters", "2d-3d")


@dataclass(frozen=True)
class PublishedRow:
    """``printed`` holds the figures as the paper spells them, and ``matrix`` the counts that they imply."""

    paper: str
    table: int
    task: str
    variant: str  # A filter, or 2d or 3d
    matrix: list[list[int]]
    printed: dict[str, str]

    @property
    def space(self) -> str:
        return "paper-filters" if self.paper == "filters" else f"paper-{self.variant}"

    @property
    def choices(self) -> dict[str, str]:
        """What picks this row's one trial from its space."""
        return {"filter": self.variant} if self.paper == "filters" else {}


def published_rows(paper: str | None = None, task: str | None = None) -> list[PublishedRow]:
    if paper is not None and paper not in PAPERS:
        raise InputError(f"Unknown paper '{paper}'. {suggestion(paper, PAPERS)}")
    if task is not None:
        builtin_task(task)
    rows = [PublishedRow(**row) for row in json.loads((files(__package__) / "published.json").read_bytes())]
    return [row for row in rows if paper in (None, row.paper) and task in (None, row.task)]
