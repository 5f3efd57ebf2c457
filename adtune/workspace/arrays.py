"""Reading NumPy's files so that any damage is a ``ValueError``, which ``files.reading`` names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy


def read_array(path: Path) -> np.ndarray:
    with path.open("rb") as file, _parsing():
        return npy.read_array(file)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, _parsing(), ZipFile(file) as archive:
        if archive.testzip():
            raise ValueError("a checksum is wrong")
        return {name.removesuffix(".npy"): npy.read_array(archive.open(name)) for name in archive.namelist()}


@contextmanager
def _parsing() -> Iterator[None]:
    """A garbled header can ask for a position, a password or a compression that does not exist."""
    try:
        yield
    except (TokenError, SyntaxError, RuntimeError, OSError) as error:
        raise ValueError(error) from error
