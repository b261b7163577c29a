"""The small charts: EM's path, the weights, calibration, a review's forecast, and the types."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from unseen.evaluation.strength import equal_shares
from unseen.report.figures.canvas import (
    BLUE,
    FAINT,
    INK,
    MARKERS,
    MUTED,
    ORANGE,
    SERIES,
    as_svg,
    canvas,
    short,
    wrapped,
)
from unseen.report.wording import figure as rounded
from unseen.report.wording import quoted, type_name


@as_svg
def convergence(paths: pd.DataFrame) -> Figure:
    """One line per fit: how far each iteration's log-likelihood is below that fit's best."""
    figure = canvas(2.3)
    axes = figure.subplots()
    for _, path in paths.groupby(["repeat", "fold"]):
        values = path["log_likelihood"].where(np.isfinite(path["log_likelihood"]))
        axes.plot(
            path["iteration"], values - values.max(), color=BLUE, alpha=0.6, linewidth=1, marker=".", ms=3
        )
    axes.set(xlabel="EM iteration", ylabel="Log-likelihood per step,\nrelative to the best")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y")
    return figure


@as_svg
def weights(overlap: pd.DataFrame, step: str = "step") -> Figure:
    """Quantiles of the weights, one row per policy. The axis is linear up to 1 and logarithmic beyond."""
    figure = canvas(0.95 + 0.28 * len(overlap))
    axes = figure.subplots()
    rows = np.arange(len(overlap))
    names = {"q50": "median", "q90": "90th centile", "q99": "99th centile", "max_weight": "largest"}
    values = overlap[list(names)].astype(float).clip(-1e12, 1e12)
    axes.hlines(rows, values["q50"], values["max_weight"], color=MUTED, linewidth=0.8)
    for (column, name), colour, marker in zip(names.items(), SERIES, MARKERS, strict=False):
        axes.plot(values[column], rows, marker, color=colour, label=name, markersize=5, clip_on=False)
    axes.set_xscale("symlog", linthresh=1, linscale=0.5)
    axes.set_xlim(min(0, values.min().min()), max(10, 1.3 * values.max().max()))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: rounded(value)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(rows, [short(name, 26) for name in overlap["policy"]])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Weight of a logged {step}")
    axes.grid(axis="x")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@as_svg
def calibration(bands: pd.DataFrame) -> Figure:
    """The recorded share against the predicted one, a mark for each band of each action."""
    figure = canvas(2.9)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color=MUTED, linewidth=0.8)
    names, lines = [], []
    for i, (action, rows) in enumerate(bands.groupby("action", sort=False)):
        colour, marker = SERIES[i % len(SERIES)], MARKERS[i % len(MARKERS)]
        lines += axes.plot(rows["predicted"], rows["observed"], marker, color=colour, ms=5, clip_on=False)
        names.append(quoted(short(str(action), 16)))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Expected", ylabel="Recorded")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    figure.legend(lines[: len(MARKERS)], names[: len(MARKERS)], loc="outside right upper")
    return figure


@as_svg
def widths(table: pd.DataFrame, floor: float, obtained: tuple[int, float] | None, axis: str) -> Figure:
    """An interval's width by the number of charts, which is the ``table``'s index."""
    figure = canvas(3.0)
    axes = figure.subplots()
    axes.plot(table.index, table["planned"], color=BLUE, linewidth=1.8, label="Planned charts")
    axes.plot(table.index, table["random"], "--", color=ORANGE, linewidth=1.2, label="Random charts")
    axes.axhline(floor, color=INK, linestyle=":", linewidth=1.1, label="Exact record")
    if obtained:
        axes.plot(*obtained, "o", color=INK, ms=5, label="So far")
    axes.set(
        xscale="log", xlabel="Charts in all", ylabel=wrapped(axis, 30), ylim=(0, 1.05 * axes.get_ylim()[1])
    )
    is_wide = table.index[-1] > 10 * table.index[0]
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if is_wide else MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: rounded(value)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@as_svg
def balance(panels: dict[str, pd.DataFrame], limit: float) -> Figure:
    """Absolute standardised differences ``before`` and ``after`` weighting. The panels share their rows."""
    names = next(iter(panels.values())).index
    figure, rows = canvas(1.25 + 0.21 * len(names)), np.arange(len(names))
    every = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, table) in zip(every, panels.items(), strict=True):
        axes.axvline(limit, color=MUTED, linestyle="--", linewidth=0.8)
        axes.hlines(rows, table["before"], table["after"], color=FAINT, linewidth=1.2)
        axes.plot(table["before"], rows, "o", color=ORANGE, mfc="white", ms=5, clip_on=False)
        axes.plot(table["after"], rows, "o", color=BLUE, ms=4.5, clip_on=False)
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(4 if len(panels) > 1 else 6, steps=[1, 2, 5, 10]))
    reach = max(float(table[["before", "after"]].fillna(0).to_numpy().max()) for table in panels.values())
    every[0].set(xlim=(0, 1.08 * max(reach, 2 * limit)), ylim=(len(rows) - 0.5, -0.5))
    every[0].set_yticks(rows, [short(str(name), 28) for name in names])
    every[-1].set_xlabel("Absolute difference, in SD", loc="right")
    labels = ["Before weighting", "After weighting"]
    figure.legend(every[0].lines[1:], labels, loc="outside lower center", ncols=2)
    return figure


@as_svg
def confounder(factors: dict[str, float], columns: pd.DataFrame) -> Figure:
    """The strengths that reach each C_Y·C_D in ``factors``, and the measured ``columns`` by their names."""
    figure = canvas(3.5)
    axes = figure.subplots()
    on_diagonal = float(equal_shares(max(factors.values())))
    right, top = (
        min(1.0, max(2.2 * on_diagonal, 1.2 * float(columns[share].max()) if len(columns) else 0.0))
        for share in ("treatment", "outcome")
    )
    treatment = np.geomspace(right / 1e6, right, 200)
    handles, names = [], []
    for (name, factor), style in zip(factors.items(), ("-", "--"), strict=False):
        outcome = np.minimum(factor**2 * (1 - treatment) / treatment, 2 * top)
        handles += axes.plot(treatment, outcome, style, color=INK, linewidth=1.2)
        axes.fill_between(treatment, outcome, 2 * top, color=ORANGE, alpha=0.1, linewidth=0)
        names.append(name)
    for (label, row), colour, marker in zip(columns.iterrows(), SERIES, MARKERS, strict=False):
        handles += axes.plot(row["treatment"], row["outcome"], marker, color=colour, ms=6, clip_on=False)
        names.append(short(str(label), 28))
    root = (lambda share: np.sqrt(np.maximum(share, 0)), np.square)
    axes.set_xscale("function", functions=root)
    axes.set_yscale("function", functions=root)
    for axis, end in ((axes.xaxis, right), (axes.yaxis, top)):
        ticks = [float(f"{end * (i / 4.6) ** 2:.1g}") for i in range(5)]
        axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
    axes.set(xlim=(0, right), ylim=(0, top), xlabel="Share of the treatment", ylabel="Share of the outcome")
    figure.legend(handles, names, loc="outside lower center", ncols=2)
    return figure


@as_svg
def by_type(table: pd.DataFrame, axis: str) -> Figure:
    """A dot for each type (the columns of ``table``) on each of its rows."""
    figure = canvas(0.85 + 0.24 * len(table) + 0.2 * -(-table.shape[1] // 4))
    axes = figure.subplots()
    rows = np.arange(len(table))
    axes.axvline(0, color=MUTED, linewidth=0.8)
    for kind in map(int, table.columns):
        colour, marker = SERIES[kind % len(SERIES)], MARKERS[kind % len(MARKERS)]
        axes.plot(table[kind], rows, marker, color=colour, label=type_name(kind), markersize=5.5, alpha=0.9)
    reach = 1.1 * max(0.5, float(table.abs().max().max()))
    axes.set_yticks(rows, [short(str(name), 32) for name in table.index])
    axes.set(xlim=(-reach, reach), ylim=(len(rows) - 0.5, -0.5), xlabel=wrapped(axis, 48))
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@as_svg
def clarity(table: pd.DataFrame) -> Figure:
    """How the type's certainty grows with the steps seen."""
    figure = canvas(2.5)
    axes = figure.subplots()
    for column, line, colour, label in (
        ("agreement", "o-", BLUE, "Same type as at the end"),
        ("share_clear", "s--", ORANGE, "Type at least 90% certain"),
    ):
        axes.plot(table["steps"], table[column], line, color=colour, label=label, ms=4, clip_on=False)
    axes.set(xlabel="Steps seen", ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=2)
    return figure
