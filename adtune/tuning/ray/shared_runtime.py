"""One Ray for several searches. Ray is imported only once a search has something to train."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from adtune.tuning.options import RunOptions

if TYPE_CHECKING:
    from adtune.tuning.ray.runtime import Runtime

_stack: ExitStack | None = None
_runtime: "Runtime | None" = None


@contextmanager
def sharing_ray() -> Iterator[None]:
    """The first search inside this block starts or joins Ray, and the later ones use it too."""
    global _stack, _runtime
    if _stack is not None:
        yield
        return
    with ExitStack() as _stack:
        try:
            yield
        finally:
            _stack = _runtime = None


def current_runtime(options: RunOptions, cohort_bytes: int) -> "Runtime":
    """Only inside ``sharing_ray``."""
    global _runtime
    from adtune.tuning.ray.runtime import open_runtime

    assert _stack is not None
    if _runtime is None:
        with ExitStack() as attempt:
            _runtime = open_runtime(attempt, options, cohort_bytes)
            _stack.push(attempt.pop_all())
    return _runtime
