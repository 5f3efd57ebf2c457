"""Finding, creating and opening a workspace."""

import os
from dataclasses import dataclass
from pathlib import Path

from adtune.errors import InputError
from adtune.workspace.files import read_json, write_json

FORMAT_VERSION = 1

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def marker(self) -> Path:
        return self.root / "workspace.json"

    def exists(self) -> bool:
        return self.marker.is_file()

    def create(self) -> None:
        """Make the folder, readable by its owner alone since it holds patient data."""
        if not self.exists():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_json(self.marker, {"format": FORMAT_VERSION})


def find_workspace(path: PathLike | None = None) -> Workspace:
    """The workspace at ``path``, else ``ADTUNE_WORKSPACE``, else the default. It need not exist yet."""
    root = Path(path or os.environ.get("ADTUNE_WORKSPACE") or "adtune-workspace").expanduser().resolve()
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Give a folder as the workspace.")
    workspace = Workspace(root)
    if workspace.exists() and (version := read_json(workspace.marker)["format"]) > FORMAT_VERSION:
        raise InputError(
            f"{root} has format {version}, and this adtune reads up to {FORMAT_VERSION}. Upgrade adtune."
        )
    return workspace


def open_workspace(path: PathLike | None = None) -> Workspace:
    """Like ``find_workspace``, for commands that need an imported cohort."""
    workspace = find_workspace(path)
    if not workspace.exists():
        raise InputError(
            f"There is no workspace at {workspace.root}. "
            "Run 'adtune import TABLE' first, or give --workspace."
        )
    return workspace
