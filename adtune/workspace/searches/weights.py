"""Weights and checkpoints, as safetensors files."""

import re
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from adtune.workspace.files import RESTORE, reading, replacing

Arrays = dict[str, np.ndarray]


class WeightsFile:
    """It is opened at once and read when needed. By then a running search may have deleted it."""

    def __init__(self, path: Path, remedy: str = RESTORE) -> None:
        self.path = path
        with reading(path, remedy):
            self._opened = safe_open(path, "np")

    def names(self) -> list[str]:
        return self._opened.keys()

    def read(self) -> Arrays:
        return {name: self._opened.get_tensor(name) for name in self.names()}

    def copy_to(self, path: Path) -> None:
        """The copy can be read by whoever may read a new file."""
        path.touch()
        mode = path.stat().st_mode
        save_arrays(path, self.read())
        path.chmod(mode)


def save_arrays(path: Path, arrays: Arrays) -> None:
    with replacing(path) as partial:
        try:
            save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, partial)
        except SafetensorError as error:  # It keeps the system's error number only in its text.
            number = re.search(r"os error (\d+)", str(error))
            raise OSError(int(number[1]) if number else None, str(error), str(path)) from error
