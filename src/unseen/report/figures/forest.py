"""Forest plots whose scale a wild estimate cannot wreck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from unseen.report.figures.canvas import BLUE, INK, MUTED, WASH, WIDTH, as_svg, short, wrapped

ROW = 0.205
"""Inches."""
LEFT, RIGHT = 0.19, 0.7
"""The plot's edges as shares of the width, between the labels and the numbers. Long labels move the first."""
LETTER, LONGEST_LABEL = 0.011, 27
STYLES: dict[str, dict[str, Any]] = {
    "supported": {"color": BLUE, "marker": "o"},
    "weak": {"color": "#a86a00", "marker": "D", "markersize": 5},
    "violated": {"color": "#b3261e", "marker": "x", "linestyle": ":", "markeredgewidth": 1.5},
    "naive": {"color": MUTED, "marker": "s", "markerfacecolor": "white", "markersize": 5},
}
_TRUTH: dict[str, Any] = {"color": INK, "linewidth": 1.8, "solid_capstyle": "butt"}
_RANGE: dict[str, Any] = {"color": MUTED, "linewidth": 6, "solid_capstyle": "projecting"}
_REFERENCE: dict[str, Any] = {"color": MUTED, "linewidth": 0.9, "linestyle": "--"}


@dataclass(frozen=True)
class Interval:
    label: str
    value: float
    lower: float
    upper: float
    verdict: str
    text: str
    leading: bool = False
    truth: float | None = None
    span: tuple[float, ...] = ()
    """The ends of a range, which is drawn in the place of the value."""


@dataclass(frozen=True)
class Group:
    title: str
    intervals: Sequence[Interval]


def limits(groups: Sequence[Group], reference: float, yardstick: float) -> tuple[float, float]:
    """A range that holds the truth, the reference and every ordinary interval, and cuts off the rest.

    The intervals that passed their checks say what is ordinary. Where none did, all may be wild, and
    ``yardstick``, the width of an interval known to be sane, sets a bound.
    """
    rows = [row for group in groups for row in group.intervals if math.isfinite(row.value)]
    truths = [row.truth for group in groups for row in group.intervals if row.truth is not None]
    fixed = list(filter(math.isfinite, [reference, *truths]))
    passed = [row for row in rows if row.verdict in ("supported", "weak")]
    widths = sorted(width for row in passed or rows if 0 < (width := row.upper - row.lower) < math.inf)
    usual = widths[(len(widths) - 1) // 4] if widths else 0.0
    if not passed and yardstick > 0:
        usual = min(usual, 3 * yardstick)
    tame = [row for row in rows if row.verdict == "supported" or not row.upper - row.lower > 8 * usual]
    standing = [row for row in tame if row.verdict != "violated"] or tame
    core = fixed + [x for row in standing for x in row.span or [row.value]] or [0.0]
    reach = max(max(core) - min(core), 2.5 * usual) or abs(core[0]) or 1.0
    start, stop = min(core) - reach, max(core) + reach
    near = [row for row in rows if start <= row.value <= stop]
    ends = np.clip([x for row in near for x in (row.value, row.lower, row.upper)], start, stop)
    low, high = np.nanmin([*core, *ends]), np.nanmax([*core, *ends])
    margin = 0.05 * (high - low) or reach
    return float(low - margin), float(high + margin)


@as_svg
def forest(groups: Sequence[Group], axis: str, reference: float, named: str, yardstick: float) -> Figure:
    """Groups of intervals, top to bottom as given. ``named`` is the legend's name for the reference line."""
    lines = sum(len(group.intervals) + 1.3 for group in groups)
    label = wrapped(axis, 72)
    legend = _legend(groups, named * math.isfinite(reference))
    foot = 0.76 + 0.16 * label.count("\n")
    height = ROW * lines + foot
    figure = Figure(figsize=(WIDTH, height))
    longest = max(len(short(row.label, LONGEST_LABEL)) for group in groups for row in group.intervals)
    left = max(LEFT, 0.03 + LETTER * longest)
    axes = figure.add_axes((left, foot / height, RIGHT - left, 1 - foot / height))
    low, high = limits(groups, reference, yardstick)
    axes.set(xlim=(low, high), ylim=(lines, 0), yticks=[], xlabel=label)
    axes.spines["left"].set_visible(False)
    axes.patch.set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5 if max(abs(low), abs(high)) < 1e4 else 3))

    def write(share: float, y: float, text: str, **style: Any) -> Any:
        x = (share - left) / (RIGHT - left)
        return axes.text(x, y, text, transform=axes.get_yaxis_transform(), va="center", **style)

    top = 0.0
    for group in groups:
        span = (top + 1.05, top + len(group.intervals) + 1.2)
        edges = (-left / (RIGHT - left), (1 - left) / (RIGHT - left))
        axes.axhspan(top + 0.05, top + 1, *edges, color=WASH, linewidth=0, clip_on=False)
        write(0.008, top + 0.55, short(group.title, 66), weight="bold")
        axes.plot([reference] * 2, span, **_REFERENCE)
        for position, row in enumerate(group.intervals):
            y = top + position + 1.62
            emphasis = {"weight": "bold"} if row.leading else {"color": MUTED}
            write(0.02, y, short(row.label, LONGEST_LABEL), size=9, **emphasis)
            write(0.992, y, row.text, ha="right", size=min(9, 9 * 22 / max(len(row.text), 1)), **emphasis)
            if row.truth is not None:
                axes.plot([row.truth] * 2, [y - 0.5, y + 0.5], **_TRUTH)
            _draw(axes, row, y, low, high)
        top += len(group.intervals) + 1.3
    figure.legend(
        legend.values(), legend, loc="lower center", ncols=7, borderaxespad=0, handlelength=1.3, fontsize=8.5
    )
    return figure


def _draw(axes: Axes, row: Interval, y: float, low: float, high: float) -> None:
    if not math.isfinite(row.value):
        return
    style = STYLES[row.verdict]
    ends = np.clip([row.lower, row.upper], low, high)
    axes.plot(ends, [y, y], **{**style, "marker": "", "linewidth": 2 if row.leading else 1.3})
    if row.span:
        axes.plot(np.clip(row.span, low, high), [y, y], **_RANGE | {"color": style["color"]})
    elif low <= row.value <= high:
        axes.plot(row.value, y, **style)
    for edge, head, beyond in (
        (low, "<", row.lower < low or row.value < low),
        (high, ">", row.upper > high or row.value > high),
    ):
        if beyond:
            axes.plot(edge, y, marker=head, markersize=5, color=style["color"], clip_on=False)


def _legend(groups: Sequence[Group], reference: str) -> dict[str, Line2D]:
    used = {row.verdict for group in groups for row in group.intervals}
    keys = {verdict: Line2D([], [], **style) for verdict, style in STYLES.items() if verdict in used}
    if any(row.span for group in groups for row in group.intervals):
        keys["range"] = Line2D([], [], **_RANGE)
    if any(row.truth is not None for group in groups for row in group.intervals):
        keys["truth"] = Line2D([], [], color=INK, marker="|", markersize=11, mew=1.8, linestyle="")
    return keys | ({reference: Line2D([], [], **_REFERENCE)} if reference else {})
