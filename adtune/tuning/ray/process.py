"""What a search borrows from its process and machine, and gives back: variables, a folder, children."""

import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_LONGEST_TEMP_FOLDER = 24  # Ray's socket paths start with it, and may have only 107 bytes.


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder that is removed however this process ends, since Ray may spill scans into it."""
    short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMP_FOLDER
    folder = tempfile.mkdtemp(prefix="adtune-", dir=None if short else "/tmp")
    # The pipe closes when we do. A second pass takes what Ray's dying processes still wrote.
    script = (
        'trap "" INT TERM HUP; read orderly; rm -rf -- "$0"; [ "$orderly" ] || { sleep 3; rm -rf -- "$0"; }'
    )
    with subprocess.Popen(
        ["/bin/sh", "-c", script, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as remover:
        try:
            yield Path(folder)
        finally:
            remover.communicate(b"yes\n")


@contextmanager
def ending_descendants(parents: Collection[psutil.Process]) -> Iterator[None]:
    """Whatever ``parents`` have started does not outlive the block, in which they are shut down."""
    descendants = []
    for parent in parents:
        with suppress(psutil.NoSuchProcess):
            descendants += parent.children(recursive=True)
    try:
        yield
    finally:
        kill(descendants)


def kill(processes: Collection[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set variables for the block. None unsets one."""
    former = {name: os.environ.get(name) for name in variables}
    _set(variables)
    try:
        yield
    finally:
        _set(former)


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
