"""Finding, creating and opening a workspace."""

import operator
import os
import re
from dataclasses import dataclass
from pathlib import Path

from adtune.errors import InputError
from adtune.workspace.files import DamagedFile, read_json, reading, write_json

FORMAT_VERSION = 2
FINGERPRINT = re.compile(r"[0-9a-f]{16}")
IMPORT_AGAIN = "Repeat your last 'adtune import', which writes it again."
_CONTENTS = ("cohorts/current.json", "cohorts/*/cohort.json", "searches/*/search.json", "openings/*.npy")

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def marker(self) -> Path:
        return self.root / "workspace.json"

    def exists(self) -> bool:
        """Also if it has lost its marker."""
        return self.marker.is_file() or any(any(self.root.glob(pattern)) for pattern in _CONTENTS)

    def create(self) -> None:
        """Make the folder, readable by its owner alone since it holds patient data."""
        if not self.marker.is_file():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_json(self.marker, {"format": FORMAT_VERSION})

    def upgrade(self) -> None:
        """Before a search or a test adds files that an earlier adtune would misread. None is rewritten."""
        if (content := read_json(self.marker))["format"] < FORMAT_VERSION:
            write_json(self.marker, content | {"format": FORMAT_VERSION})

    def recorded_cohorts(self) -> list[str] | None:
        """Their fingerprints, oldest first, or None. They are listed outside cohorts/, to show its loss."""
        with reading(self.marker, IMPORT_AGAIN):
            content = read_json(self.marker)
            if operator.index(content["format"]) > FORMAT_VERSION:
                raise InputError(
                    f"{self.root} has format {content['format']}, and this adtune reads up to "
                    f"{FORMAT_VERSION}. Upgrade adtune."
                )
            return list(map(checked_fingerprint, content["cohorts"])) if "cohorts" in content else None

    def record_cohorts(self, fingerprints: list[str]) -> None:
        write_json(self.marker, {"format": FORMAT_VERSION, "cohorts": fingerprints})


def checked_fingerprint(text: str) -> str:
    if not FINGERPRINT.fullmatch(text):
        raise ValueError(f"{text!r} is no cohort's fingerprint")
    return text


def find_workspace(path: PathLike | None = None, *, to_import: bool = False) -> Workspace:
    """The workspace at ``path``, else ``ADTUNE_WORKSPACE``, else the default. It need not exist yet.

    A damaged marker is an error, except ``to_import``, since an import writes it again.
    """
    root = Path(path or os.environ.get("ADTUNE_WORKSPACE") or "adtune-workspace").expanduser().resolve()
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Give a folder as the workspace.")
    workspace = Workspace(root)
    try:
        if workspace.exists():
            workspace.recorded_cohorts()
    except DamagedFile:
        if not to_import:
            raise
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
