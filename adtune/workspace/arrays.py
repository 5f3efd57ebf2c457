"""NumPy's files: written whole, and read so that damage is a ``ValueError`` for ``files.reading``."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from adtune.workspace.files import replacing


def read_array(path: Path) -> np.ndarray:
    with path.open("rb") as file, _parsing():
        return npy.read_array(file)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, _parsing(), ZipFile(file) as archive:
        if archive.testzip():
            raise ValueError("a checksum is wrong")
        return {name.removesuffix(".npy"): npy.read_array(archive.open(name)) for name in archive.namelist()}


def write_array(path: Path, array: np.ndarray) -> None:
    content = io.BytesIO()  # NumPy's own writing to a file does not say that the disk is full.
    np.save(content, array)
    with replacing(path) as partial:
        partial.write_bytes(content.getbuffer())


def write_arrays(path: Path, arrays: Mapping[str, ArrayLike]) -> None:
    with replacing(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)


@contextmanager
def _parsing() -> Iterator[None]:
    """A garbled header can ask for a position, a password or a compression that does not exist."""
    try:
        yield
    except (TokenError, SyntaxError, RuntimeError, OSError) as error:
        raise ValueError(error) from error
