"""Holding back Python's garbage collector."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """A collection can run a finaliser at any moment, on any thread."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def collect_sparingly() -> None:
    """For a process that is adtune's own, not a user's program.

    PyTorch, Ray and MLflow make a million lasting objects as they are imported. Full collections go through
    them again and again, and at exit too, which can be half of a short command's time.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    atexit.register(gc.freeze)
