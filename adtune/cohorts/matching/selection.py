"""The user's choices about how tables are read and which scans are taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from adtune.errors import InputError, suggestion

BASELINE, ALL = "baseline", "all"
MAX_DAYS = 90


@dataclass(frozen=True)
class Selection:
    """``columns`` maps a role to a header, and ``labels`` a table's word to a diagnosis.

    ``where`` gives the allowed values of columns. ``visits`` None takes every row that lists a path, and
    baseline visits otherwise. A file is ignored if its path contains one of ``exclude``.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    tracer: str | None = None
    visits: str | None = None
    max_days: int = MAX_DAYS
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.visits not in (None, BASELINE, ALL):
            raise InputError(
                f"Unknown --visits '{self.visits}'. {suggestion(self.visits or '', [BASELINE, ALL])}"
            )
        if self.tracer is not None and not self.tracer.strip():
            raise InputError("--tracer is empty. Give a name, such as FDG.")
        if self.max_days < 0:
            raise InputError(f"--max-days must not be negative, and is {self.max_days}.")


def selection_of(
    *,
    columns: Mapping[str, str] | None,
    labels: Mapping[str, str] | None,
    where: Mapping[str, str | Sequence[str]] | None,
    tracer: str | None,
    visits: str | None,
    max_days: int,
    exclude: str | Sequence[str],
) -> Selection:
    """From the API's keywords, in which one value may stand for a list of one."""
    allowed = {column: _listed(values) for column, values in (where or {}).items()}
    return Selection(columns or {}, labels or {}, allowed, tracer, visits, max_days, _listed(exclude))


def _listed(values: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(map(str, values)) if isinstance(values, list | tuple | set) else (str(values),)
