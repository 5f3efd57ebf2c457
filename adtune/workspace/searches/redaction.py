"""What of a search may leave the workspace: its report, and settings and reasons without identifiers."""

import re
from collections.abc import Sequence
from pathlib import Path

from adtune.workspace.searches.ledger import Ledger
from adtune.workspace.searches.records import Params

MAX_REASON = 500

_PATH = r"(?<!\S)\S*?(?:[/\\]|\.(?:nii|img|hdr|dcm|mgz|mnc|npy|gz|v)\b)\S*"
# A path can hold spaces, so all from a line's first path to its last one goes.
_PATHS = re.compile(rf"{_PATH}(?:.*{_PATH})?", re.IGNORECASE)


def report_file(ledger: Ledger) -> Path:
    return ledger.folder / "report.html"


def shown_params(params: Params) -> Params:
    """A backbone's file is shown by its name alone, since its folders may name a person."""
    return {key: Path(str(value)).name if key == "weights" else value for key, value in params.items()}


def redacted(reason: str, subjects: Sequence[str]) -> str:
    """The start of a failure's reason, which can quote anything, without paths or subject identifiers."""
    text = reason[: 4 * MAX_REASON]
    lowered = text.lower()
    for subject in sorted((each for each in subjects if each.lower() in lowered), key=len, reverse=True):
        whole = rf"(?<![^\W_]){re.escape(subject)}(?![^\W_])"
        text = re.sub(whole, "[subject]", text, flags=re.IGNORECASE)
    return _PATHS.sub("[path]", text)[:MAX_REASON]
