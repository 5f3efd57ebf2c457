"""A workspace's files: written whole or not at all, and named in the error if they are damaged."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from safetensors import SafetensorError

from adtune.errors import InputError

RESTORE = "Restore it from a backup."


class DamagedFile(InputError):
    """A stored file that is missing, cut short or garbled. Whoever can rebuild it catches this."""


@contextmanager
def reading(path: Path, remedy: str = RESTORE) -> Iterator[None]:
    """For a block that does nothing but load ``path`` and take its content apart."""
    try:
        yield
    except FileNotFoundError as error:
        raise DamagedFile(f"{path} is missing. {remedy}") from error
    except (ValueError, LookupError, TypeError, EOFError, BadZipFile, SafetensorError) as error:
        raise DamagedFile(f"{path} is damaged. {remedy}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path`` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".partial-", suffix=path.suffix)
    os.close(handle)
    partial = Path(name)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
