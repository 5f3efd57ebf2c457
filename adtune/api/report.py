"""``adtune report``: a search's results as one HTML file."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from adtune.errors import InputError
from adtune.outputs import check_file, check_folder, writing
from adtune.tracking.mlflow.mirror import publish
from adtune.workspace.files import replacing
from adtune.workspace.root import PathLike, Workspace, open_workspace
from adtune.workspace.searches.ledger import Ledger, open_ledger
from adtune.workspace.searches.sharing import report_file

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
    force: bool = False,
    workspace: PathLike | None = None,
) -> Report:
    """Write the report afresh. ``out`` gets a copy of it, and the folder ``figures`` its figures as SVG.

    Only ``force`` lets those replace a file that has other content.
    """
    home = open_workspace(workspace)
    ledger = open_ledger(home, name)
    name = ledger.search.name
    if not ledger.trials():
        raise InputError(f"No trial of the search '{name}' has ended yet, so there is nothing to report.")
    if out is not None:
        if Path(out).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--out must name a file that ends in .html, but is {out}.")
        check_file(Path(out).expanduser(), "--out", force=force)
    if figures is not None:
        check_folder(Path(figures).expanduser(), "--figures")

    page = _page(home, ledger)
    path = _store(ledger, page)
    copies: dict[Path, str] = {}
    if figures is not None:
        folder = Path(figures).expanduser().resolve()
        copies = {folder / f"{name}-{each}.svg": svg for each, svg in page.figures.items()}
    exported = tuple(copies)
    if out is not None:
        path = Path(out).expanduser().resolve()
        copies = {path: page.html} | copies
    with writing(force=force) as outputs:
        for target, text in copies.items():
            outputs.write_text(target, text)
    publish(home, ledger)
    return Report(name, ledger.search.synthetic, path, exported)


def write_report(workspace: Workspace, ledger: Ledger) -> Path | None:
    """For the end of a search. None when no trial has ended."""
    return _store(ledger, _page(workspace, ledger)) if ledger.trials() else None


def _page(workspace: Workspace, ledger: Ledger) -> "Page":
    from adtune.reporting.content import gather
    from adtune.reporting.page import build_page

    return build_page(gather(workspace, ledger))


def _store(ledger: Ledger, page: "Page") -> Path:
    with replacing(report_file(ledger)) as partial:
        partial.write_text(page.html, encoding="utf-8")
    return report_file(ledger)
