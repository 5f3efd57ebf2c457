"""How a result names its model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Member:
    trial: int
    weight: float


@dataclass(frozen=True)
class ModelName:
    """Which trials a model consists of. ``tested`` is None for an exported model, which cannot tell."""

    members: tuple[Member, ...]
    tested: bool | None

    @classmethod
    def of(cls, trial: int, *, tested: bool | None) -> "ModelName":
        return cls((Member(trial, 1.0),), tested)

    def __str__(self) -> str:
        state = {True: " (tested)", False: " (not tested)", None: ""}[self.tested]
        return f"trial {', '.join(str(member.trial) for member in self.members)}{state}"
