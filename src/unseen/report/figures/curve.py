"""Each policy's risk or value by step, with the numbers under observation beneath the axis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from unseen.report.figures.canvas import INK, MUTED, SERIES, WIDTH, as_svg, short, wrapped

MOST_CURVES = 6
"""Policies. Beyond these the colours run out, and the bands hide each other."""
MOST_TRUTHS = 13
"""Marks on one curve."""
PLOT, ROW, AXIS = 2.0, 0.195, 0.45
"""Inches: the plot, a line of text, and the ticks with their label."""
LEFT, RIGHT = 0.14, 0.955
"""The plot's edges, as shares of the width."""
_TRUTH: dict[str, Any] = {"marker": "o", "markersize": 3.5, "markerfacecolor": "white", "linestyle": ""}


@dataclass(frozen=True, eq=False)
class Curve:
    label: str
    points: pd.DataFrame
    """``time, value, lower, upper`` and perhaps ``truth, least, most``, as they are to be drawn."""
    text: str
    """The value at the horizon."""
    verdict: str = ""
    """Empty for usual care."""


@as_svg
def curves(drawn: Sequence[Curve], x_label: str, y_label: str, observed: Mapping[float, int]) -> Figure:
    """A violated curve has no band, and does not set the scale."""
    has_truth = any("truth" in curve.points for curve in drawn)
    keys = ROW * (len(drawn) + has_truth) + 0.05
    foot = keys + AXIS + 2.2 * ROW * bool(observed)
    height = PLOT + foot + 0.1
    figure = Figure(figsize=(WIDTH, height))
    axes = figure.add_axes((LEFT, foot / height, RIGHT - LEFT, PLOT / height))

    def key(row: int, label: str, text: str, style: dict[str, Any]) -> None:
        y = (keys - ROW * (row + 0.6)) / height
        figure.add_artist(Line2D([0.02, 0.045, 0.07], [y] * 3, **style))
        figure.text(0.085, y, label, va="center", size=9)
        figure.text(0.992, y, text, va="center", ha="right", size=9)

    for row, curve in enumerate(drawn):
        style = _style(curve, SERIES[row % len(SERIES)])
        _draw(axes, curve, style)
        doubt = f" ({curve.verdict})" * (curve.verdict not in ("", "supported"))
        key(row, short(curve.label, 38 - len(doubt)) + doubt, curve.text, style)
    if has_truth:
        key(len(drawn), "truth (simulated)", "", {"color": INK, **_TRUTH})

    end = max(float(curve.points["time"].max()) for curve in drawn)
    axes.set(xlim=(0, end), ylim=_limits(drawn), xlabel=x_label, ylabel=wrapped(y_label, 30))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 4, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:,.10g}"))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    if len(observed) > 2:
        axes.set_xticks(sorted({*observed, end}))
    if observed:
        figure.text(
            0.02, (keys + 1.9 * ROW) / height, "Under observation", va="center", size=8.5, color=MUTED
        )
    for time, number in observed.items():
        x, y = LEFT + (RIGHT - LEFT) * time / end, (keys + ROW) / height
        figure.text(x, y, f"{number:,}", ha="center", va="center", size=8.5, color=MUTED)
    return figure


def _style(curve: Curve, colour: str) -> dict[str, Any]:
    if not curve.verdict:
        return {"color": INK, "linestyle": "--", "linewidth": 1.1}
    if curve.verdict == "violated":
        return {"color": colour, "linestyle": ":", "linewidth": 1.1}
    return {"color": colour, "linewidth": 1.8}


def _draw(axes: Axes, curve: Curve, style: dict[str, Any]) -> None:
    """Every curve starts from nothing at time zero."""
    points, colour = curve.points, style["color"]
    time, lower, upper = (np.append(0.0, points[name]) for name in ("time", "lower", "upper"))
    for name in ("least", "most") if "least" in points else ("value",):
        axes.plot(time, np.append(0.0, points[name]), **style)
    if curve.verdict != "violated":
        axes.fill_between(time, lower, upper, color=colour, alpha=0.13, linewidth=0)
    if "truth" in points:
        some = points[:: -math.ceil(len(points) / MOST_TRUTHS)]  # counted back from the horizon
        axes.plot(some["time"], some["truth"], color=colour, clip_on=False, zorder=3, **_TRUTH)


def _limits(drawn: Sequence[Curve]) -> tuple[float, float]:
    parts = [curve.points[["value", "lower", "upper"]] for curve in drawn if curve.verdict != "violated"]
    parts += [curve.points[["truth"]] for curve in drawn if "truth" in curve.points]
    values = np.concatenate([[0.0], *(part.to_numpy(dtype=float).ravel() for part in parts)])
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    return 1.05 * low, 1.05 * high if high > low else 1.0
