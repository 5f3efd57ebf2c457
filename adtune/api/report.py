"""``adtune report``: a search's results as one HTML file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from adtune.errors import InputError
from adtune.reporting.destinations import check_folder, check_writable
from adtune.tracking.mirror import publish
from adtune.workspace.files import replacing
from adtune.workspace.ledger import Ledger, open_ledger
from adtune.workspace.root import PathLike, Workspace, open_workspace
from adtune.workspace.sharing import report_file

if TYPE_CHECKING:
    from adtune.reporting.page import Page


@dataclass(frozen=True)
class Report:
    name: str
    synthetic: bool
    path: Path
    figures: tuple[Path, ...]


def report(
    name: str | None = None,
    *,
    out: PathLike | None = None,
    figures: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Report:
    """Write the report afresh. ``out`` gets a copy of it, and the folder ``figures`` its figures as SVG."""
    place = open_workspace(workspace)
    ledger = open_ledger(place, name)
    name = ledger.search.name
    if not ledger.trials():
        raise InputError(f"No trial of the search '{name}' has ended yet, so there is nothing to report.")
    if out is not None:
        if Path(out).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--out must name a file that ends in .html, but is {out}.")
        check_writable(Path(out).expanduser(), "--out")
    if figures is not None:
        check_folder(Path(figures).expanduser(), "--figures")

    page = _page(place, ledger)
    path = _write(report_file(ledger), page.html)
    if out is not None:
        path = _write(Path(out), page.html)
    exported = []
    if figures is not None:
        exported = [_write(Path(figures, f"{name}-{each}.svg"), svg) for each, svg in page.figures.items()]
    publish(place, ledger)
    return Report(name, ledger.search.synthetic, path, tuple(exported))


def write_report(workspace: Workspace, ledger: Ledger) -> Path | None:
    """For the end of a search. None when no trial has ended."""
    return _write(report_file(ledger), _page(workspace, ledger).html) if ledger.trials() else None


def _page(workspace: Workspace, ledger: Ledger) -> "Page":
    from adtune.reporting.findings import gather
    from adtune.reporting.page import build_page

    return build_page(gather(workspace, ledger))


def _write(path: Path, text: str) -> Path:
    path = path.expanduser().resolve()
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
    return path
