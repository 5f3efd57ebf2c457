"""The look that the report's figures share, and turning them into SVG."""

import io
from contextlib import AbstractContextManager

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, MUTED, GREY, FAINT = "#1c2530", "#66727f", "#9aa5b1", "#c3cad2"
# From Okabe and Ito's palette, which stays distinct with any colour vision.
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
PALE_BLUE = "#8dbbd8"
CLASS_COLOURS = (BLUE, ORANGE, GREEN)

WIDE, HALF, THIRD = 9.6, 4.7, 3.2  # inches

_STYLE = {
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "axes.labelcolor": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "image.interpolation": "bilinear",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",  # Text stays editable in an exported figure.
    "svg.hashsalt": "adtune",  # The same search gives the same bytes.
}


def report_style() -> AbstractContextManager[None]:
    """Draw and save inside this. The user's own Matplotlib settings neither count nor change."""
    return matplotlib.style.context(["default", _STYLE])


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def new_figure(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def as_svg(figure: Figure, *, synthetic: bool) -> str:
    """An ``<svg>`` element, fit for a page and for a file of its own."""
    if synthetic:
        figure.supxlabel("synthetic data", x=0.995, ha="right", color=MUTED, size=7)
    text = io.StringIO()
    figure.savefig(text, format="svg", dpi=110, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
