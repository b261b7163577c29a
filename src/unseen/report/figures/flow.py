"""The flow diagram: who was assessed, why some were left out, and who began each strategy."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from unseen.report.figures.canvas import MUTED, WASH, WIDTH, as_svg

LINE, PADDING, GAP, LETTER = 0.15, 0.075, 0.16, 0.068
"""Inches."""
STEM, MARGIN = 0.2 * WIDTH, 0.02


@dataclass(frozen=True)
class Box:
    lines: Sequence[str]
    is_exclusion: bool = False

    def wrapped(self, width: float) -> list[str]:
        letters = int((width - 2 * PADDING) / LETTER)
        return [
            part for line in self.lines for part in textwrap.wrap(line, letters, max_lines=8, placeholder="…")
        ]

    def height(self, width: float) -> float:
        return LINE * len(self.wrapped(width)) + 2 * PADDING


@as_svg
def flow(chain: Sequence[Box], arms: Sequence[Box]) -> Figure:
    """The ``chain`` runs down the page, with exclusions to the side, and then splits into the ``arms``."""
    lefts = [STEM + GAP * 2 if box.is_exclusion else MARGIN for box in chain]
    widths = [
        (WIDTH - MARGIN if box.is_exclusion else 0.66 * WIDTH) - left
        for box, left in zip(chain, lefts, strict=True)
    ]
    arm_width = (WIDTH - 2 * MARGIN + GAP / 2) / max(len(arms), 2) - GAP / 2
    arm_height = max((box.height(arm_width) + GAP for box in arms), default=-GAP)
    height = (
        sum(box.height(width) + GAP for box, width in zip(chain, widths, strict=True))
        + arm_height
        + 2 * MARGIN
    )
    figure = Figure(figsize=(WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
    axes.set_axis_off()

    def line(x: Sequence[float], y: Sequence[float]) -> None:
        axes.plot(x, y, color=MUTED, linewidth=0.9, zorder=0)

    top = MARGIN
    for box, left, width in zip(chain, lefts, widths, strict=True):
        if box.is_exclusion:
            line([STEM, left], [top + box.height(width) / 2] * 2)
        _draw(axes, box, (left, top), width, box.height(width))
        top += box.height(width) + GAP
    line([STEM, STEM], [MARGIN, top if arms else top - GAP])
    for i, box in enumerate(arms):
        left = MARGIN + i * (arm_width + GAP / 2)
        line([STEM, left + arm_width / 2, left + arm_width / 2], [top, top, top + GAP])
        _draw(axes, box, (left, top + GAP), arm_width, arm_height - GAP)
    return figure


def _draw(axes: Axes, box: Box, corner: tuple[float, float], width: float, height: float) -> None:
    fill = "white" if box.is_exclusion else WASH
    axes.add_patch(Rectangle(corner, width, height, facecolor=fill, edgecolor=MUTED, linewidth=0.8))
    for i, text in enumerate(box.wrapped(width)):
        axes.text(corner[0] + PADDING, corner[1] + PADDING + LINE * (i + 0.5), text, size=8.5, va="center")
