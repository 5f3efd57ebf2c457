"""Checking where results are to go, before any training or any opening of the test set is spent on them."""

import os
from pathlib import Path

from adtune.errors import InputError


def check_folder(folder: Path, option: str) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{option} must name a folder, but {folder} is a file.")
    check_writable(folder, option)


def check_writable(path: Path, option: str) -> None:
    """``path`` need not exist yet, and neither need the folders above it."""
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if nearest != path and not nearest.is_dir():
        raise InputError(f"{option} cannot be {path}, since {nearest} is a file.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{option} cannot be {path}, since you may not write to {nearest}.")
