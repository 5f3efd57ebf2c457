"""Working through scans on all cores, with a progress bar when standard error is a terminal."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from adtune.cohorts.records import Note, ScanError

Item = TypeVar("Item")
Result = TypeVar("Result")


def for_each(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> list[Result]:
    """Threads are enough: zlib, NumPy, SciPy and ITK all release the interpreter's lock."""
    console = Console(stderr=True)
    # An error or an interrupt cancels the items that have not begun, and waits for the rest.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cpu_count()) as pool:
        try:
            results = pool.map(work, items)
            quiet = not console.is_terminal
            return list(
                track(results, description, len(items), console=console, transient=True, disable=quiet)
            )
        finally:
            pool.shutdown(cancel_futures=True)


def try_each(
    work: Callable[[Item], Result], items: Sequence[Item], description: str
) -> tuple[list[tuple[Item, Result]], list[Note]]:
    """The items that ``work`` succeeded on, with its results, and a note for each ``ScanError``."""

    def attempt(item: Item) -> tuple[Item, Result] | Note:
        try:
            return item, work(item)
        except ScanError as error:
            return error.note

    outcomes = for_each(attempt, items, description)
    notes = [each for each in outcomes if isinstance(each, Note)]
    return [each for each in outcomes if not isinstance(each, Note)], notes
