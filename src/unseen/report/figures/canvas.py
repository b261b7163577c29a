"""One style for all figures, and their conversion to SVG."""

import functools
import io
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec

import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

P = ParamSpec("P")

WIDTH = 5.6
"""Inches: narrow enough to stay legible on a phone, and to fit a journal's page."""
POINTS_PER_INCH = 72
"""An SVG's own unit."""
INK, MUTED, FAINT, WASH = "#1c2430", "#5b6675", "#c9cfd8", "#f3f5f8"
BLUE, ORANGE = "#0b62a4", "#c8570f"
SERIES = (BLUE, ORANGE, "#00845f", "#a8508a", "#8a6d00", "#3c9bd0", INK, MUTED)
MARKERS = "osD^vP<>Xph*"

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "unseen",
    "text.parse_math": False,  # a dollar sign in a user's name is a dollar sign
    "font.family": "DejaVu Sans",
    "font.size": 9.5,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.4,
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def as_svg(draw: Callable[P, Figure]) -> Callable[P, str]:
    """Draw in the report's style, whatever the user's own Matplotlib settings, and return the SVG."""

    @functools.wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> str:
        with mpl.rc_context(), warnings.catch_warnings():
            mpl.rcdefaults()
            mpl.rcParams.update(_STYLE)
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's own fonts draw the text
            text = io.StringIO()
            metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
            figure = draw(*args, **kwargs)
            figure.set_dpi(POINTS_PER_INCH)
            # `savefig` would draw the figure once more, only to lay it out.
            FigureCanvasSVG(figure).print_svg(text, metadata=metadata)  # type: ignore[no-untyped-call]
        svg = text.getvalue().replace("'DejaVu Sans'", "Helvetica, Arial, 'Liberation Sans', sans-serif")
        return _NOT_XML.sub("\ufffd", svg[svg.index("<svg") :])

    return drawn


def inline(svg: str, prefix: str) -> str:
    """The SVG as part of an HTML page, where ids and style sheets are shared by all figures."""

    def local(tag: re.Match[str]) -> str:
        text = re.sub(r' xmlns(:\w+)?="[^"]*"', "", tag[0])
        return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{prefix}-", text)

    return re.sub(r"<[^>]+>", local, re.sub(r"<style.*?</style>", "", svg, flags=re.DOTALL))


def canvas(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def short(text: str, width: int) -> str:
    """One line of at most ``width`` characters. The tables give names in full."""
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def wrapped(text: str, width: int = 70) -> str:
    return textwrap.fill(text, width, max_lines=2, placeholder="…")
