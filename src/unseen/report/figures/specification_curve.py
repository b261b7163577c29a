"""The specification curve: each analysis's contrasts, above the choices that it made."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from unseen.report.figures.canvas import FAINT, INK, MUTED, WASH, as_svg, canvas, short, wrapped
from unseen.report.figures.forest import STYLES, Group, Interval, limits

PANEL, CHOICE, MARGINS = 1.45, 0.19, 0.95
"""Inches, for a contrast, for a row of choices, and for the labels and the legend."""
MOST_LABELLED = 25
"""With more analyses than this, their numbers would collide."""


@as_svg
def specification_curve(
    contrasts: Sequence[Group], choices: Mapping[str, Sequence[bool]], axis: str, yardstick: float
) -> Figure:
    """Every group, and every choice, has one entry per analysis, from left to right."""
    heights = [PANEL] * len(contrasts) + [CHOICE * (len(choices) + 0.5)] * bool(choices)
    figure = canvas(sum(heights) + MARGINS)
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    analyses = contrasts[0].intervals
    for axes, group in zip(panels, contrasts, strict=False):
        _draw_contrast(axes, group, yardstick)
    if choices:
        _draw_choices(panels[-1], choices)
    for axes in panels:
        for position in np.flatnonzero([row.leading for row in analyses]):
            axes.axvspan(position - 0.5, position + 0.5, color=WASH, linewidth=0, zorder=0)
    shown = [i for i, row in enumerate(analyses) if row.leading or len(analyses) <= MOST_LABELLED]
    panels[-1].set_xticks(shown, [analyses[i].label for i in shown], size=8)
    panels[-1].set(xlim=(-0.6, len(analyses) - 0.4), xlabel="Analysis, as numbered in the table")
    panels[0].set_ylabel(wrapped(axis, 24), size=8.5)
    used = {row.verdict for group in contrasts for row in group.intervals if math.isfinite(row.value)}
    keys = {verdict: Line2D([], [], **style) for verdict, style in STYLES.items() if verdict in used}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, fontsize=8.5)
    return figure


def _draw_contrast(axes: Axes, group: Group, yardstick: float) -> None:
    low, high = limits([group], 0.0, yardstick)
    axes.set(ylim=(low, high))
    axes.set_title(short(group.title, 44))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.axhline(0, color=MUTED, linewidth=0.9, linestyle="--")
    for position, row in enumerate(group.intervals):
        if math.isfinite(row.value):
            _draw_interval(axes, row, position, low, high)


def _draw_interval(axes: Axes, row: Interval, x: int, low: float, high: float) -> None:
    style = STYLES[row.verdict]
    axes.plot([x, x], np.clip([row.lower, row.upper], low, high), **{**style, "marker": "", "linewidth": 1.3})
    if low <= row.value <= high:
        axes.plot(x, row.value, **{**style, "markersize": 4.5})
    for edge, head, beyond in ((low, "v", row.lower < low), (high, "^", row.upper > high)):
        if beyond:
            axes.plot(x, edge, marker=head, markersize=5, color=style["color"], clip_on=False)


def _draw_choices(axes: Axes, choices: Mapping[str, Sequence[bool]]) -> None:
    for row, made in enumerate(choices.values()):
        axes.axhline(row, color=FAINT, linewidth=0.5, zorder=1)
        axes.plot(np.flatnonzero(made), np.full(sum(made), row), "s", color=INK, markersize=4)
    axes.set_yticks(range(len(choices)), [short(label, 30) for label in choices], size=8)
    axes.set(ylim=(len(choices) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
