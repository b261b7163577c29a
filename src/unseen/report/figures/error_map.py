"""The sensitivity map: what a contrast concludes at each pair of assumed error rates."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from unseen.arrays import Floats
from unseen.report.figures.canvas import FAINT, INK, MARKERS, MUTED, as_svg, canvas, short, wrapped
from unseen.report.wording import percent

FIRST, SECOND, NEITHER, VIOLATED = "#b9d7ee", "#f6cfae", "#eceff3", "#fcebe9"
MOST_LABELS = 7
"""Per axis. A finer grid is shaded in full and labelled in part."""
_RULED_OUT: dict[str, Any] = {"hatch": "///", "facecolor": "white", "edgecolor": FAINT, "linewidth": 0}
_MEASURED: dict[str, Any] = {"color": "#5d3a9b", "markerfacecolor": "none", "mew": 1.4, "markersize": 7}


@as_svg
def error_map(
    grid: pd.DataFrame,
    tipping: tuple[float, float],
    marks: Mapping[str, tuple[float, float]],
    written: Callable[[float], str],
    *,
    lower_is_better: bool,
    ranked: bool,
) -> Figure:
    """One contrast's grid, shaded by interpolating its bounds. A violated point favours no side."""
    policy, versus = grid["policy"].iloc[0], grid["versus"].iloc[0]
    x, y = _nodes(grid["miss_rate"], 0.09), _nodes(grid["false_rate"], 0.14)
    figure = canvas(3.3)
    axes = figure.subplots()
    keys: list[Artist] = []

    failed = grid["feasible"] & ((grid["verdict"] == "violated") | (not ranked))
    usable = grid["feasible"] & ~failed
    above, below = grid["lower"].where(usable), -grid["upper"].where(usable)
    first, second = (below, above) if lower_is_better else (above, below)
    for values, colour, label in (
        (usable.where(usable), NEITHER, "No clear difference"),
        (first, FIRST, f"{short(policy, 24)} is ahead"),
        (second, SECOND, f"{short(versus, 24)} is ahead"),
        (failed.where(failed), VIOLATED, "Violated: not ranked"),
    ):
        if (margin := values.astype(float)).max() > 0:
            surface = _surface(grid.assign(margin=margin))
            axes.contourf(x, y, surface, levels=[0, 2 * margin.max()], colors=[colour], corner_mask=False)
            keys.append(Patch(color=colour, label=label))
    if not grid["feasible"].all():
        axes.fill_between(x[[0, -1]], y[0], y[-1], zorder=0, **_RULED_OUT)
        keys.append(Patch(label="Ruled out by the record", **_RULED_OUT))

    points = [(tipping[0], y[0], "^"), (x[0], tipping[1], ">")] if ranked else []
    keys += [
        axes.plot(*point, color=INK, clip_on=False, label="Tipping point")[0]
        for point in points
        if np.isfinite(point[:2]).all()
    ][:1]
    for (label, at), marker in zip(marks.items(), MARKERS, strict=False):
        keys += axes.plot(*at, marker, label=short(label, 32), clip_on=False, **_MEASURED)
    _label(axes, grid, written)
    axes.set(
        xlim=(x[0], max([x[-1], *(miss for miss, _ in marks.values())])),
        ylim=(y[0], max([y[-1], *(false for _, false in marks.values())])),
        xlabel="Assumed miss rate",
        ylabel="Assumed false-record rate",
        title=wrapped(f"{policy} − {versus}", 56),
    )
    figure.legend(keys, [str(key.get_label()) for key in keys], loc="outside lower center", ncols=2)
    return figure


def _label(axes: Axes, grid: pd.DataFrame, written: Callable[[float], str]) -> None:
    shown = grid[grid["feasible"]]
    for axis, column in ((axes.xaxis, "miss_rate"), (axes.yaxis, "false_rate")):
        rates = np.unique(grid[column])
        rates = rates[:: -(-len(rates) // MOST_LABELS)]
        axis.set_ticks(rates, [percent(rate, exact=True) for rate in rates])
        shown = shown[shown[column].isin(rates)]
    axes.plot(shown["miss_rate"], shown["false_rate"], ".", color=MUTED, markersize=3)
    if "least" in shown:  # a range is labelled by the value in it that is nearest to no difference
        nearest = np.clip(0.0, shown["least"], shown["most"])
        shown = shown.assign(difference=shown["difference"].where(shown["least"].isna(), nearest))
    for miss, false, difference in shown[["miss_rate", "false_rate", "difference"]].to_numpy():
        axes.annotate(
            written(difference), (miss, false), (0, 5), textcoords="offset points", ha="center", size=8.5
        )


def _nodes(column: "pd.Series[float]", share: float) -> Floats:
    """The rates and their midpoints, with a margin at each end so that labels fit."""
    rates = np.unique(column)
    margin = share * (float(np.ptp(rates)) or 0.1)
    return np.concatenate([[rates[0] - margin], _refined(rates), [rates[-1] + margin]])


def _refined(values: Floats) -> Floats:
    """Add a row between each two rows: their mean, or the one that has a number."""
    between = (np.fmin(values[:-1], values[1:]) + np.fmax(values[:-1], values[1:])) / 2
    return np.insert(values, np.arange(1, len(values)), between, axis=0)


def _surface(grid: pd.DataFrame) -> Floats:
    """``margin`` at the nodes. A point next to one without a number is shaded halfway to it."""
    table = grid.pivot(index="false_rate", columns="miss_rate", values="margin").to_numpy(dtype=float)
    surface: Floats = np.ma.masked_invalid(np.pad(_refined(_refined(table).T).T, 1, mode="edge"))
    return surface
