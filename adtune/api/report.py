"""``adtune report``: a search's results as one HTML file."""

from dataclasses import dataclass
from pathlib import Path

from adtune.errors import InputError
from adtune.outputs import check_file, check_folder, writing
from adtune.tracking.mlflow.mirror import publish
from adtune.workspace.files import replacing
from adtune.workspace.root import PathLike, Workspace, open_workspace
from adtune.workspace.searches.ledger import Ledger, open_ledger
from adtune.workspace.searches.redaction import report_file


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
    """Write a search's results afresh, as one HTML file in the workspace that works offline.

    Args:
        name: The search's name. Default: the latest search.
        out: A file ending in .html, for a copy of the report.
        figures: A folder to write each figure to, as SVG.
        force: Replace files that exist with other content.
        workspace: The study's folder. Default: $ADTUNE_WORKSPACE, else ./adtune-workspace.

    Returns:
        The report's ``path``, and the paths of the ``figures``.

    Example:
        >>> adtune.report("ad_nc", out="report.html", figures="figures", workspace="study")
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

    html, drawn = _write_in_workspace(home, ledger)
    path = report_file(ledger)
    copies: dict[Path, str] = {}
    if figures is not None:
        folder = Path(figures).expanduser().resolve()
        copies = {folder / f"{name}-{each}.svg": svg for each, svg in drawn.items()}
    exported = tuple(copies)
    if out is not None:
        path = Path(out).expanduser().resolve()
        copies = {path: html} | copies
    with writing(force=force) as outputs:
        for target, text in copies.items():
            outputs.write_text(target, text)
    publish(home, ledger)
    return Report(name, ledger.search.synthetic, path, exported)


def write_report(workspace: Workspace, ledger: Ledger) -> None:
    """For the end of a search."""
    if ledger.trials():
        _write_in_workspace(workspace, ledger)


def _write_in_workspace(workspace: Workspace, ledger: Ledger) -> tuple[str, dict[str, str]]:
    """Returns the page, and each of its figures as SVG."""
    from adtune.reporting.content import load_content
    from adtune.reporting.page import build_page

    page = build_page(load_content(workspace, ledger))
    with replacing(report_file(ledger)) as partial:
        partial.write_text(page.html, encoding="utf-8")
    return page.html, page.figures
