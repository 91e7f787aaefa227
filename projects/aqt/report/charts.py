"""Draws the report's line charts, small enough to read on a phone."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.colors import to_hex
from matplotlib.figure import Figure as Plot
from matplotlib.ticker import MaxNLocator, PercentFormatter

from aqt.report.sections import Chart
from aqt.visualization.colours import nth_colour


class Line(NamedTuple):
    """One curve of a chart. Its points map x to y."""

    colour: int  # a run has the same in every chart
    name: str
    points: Mapping[int, float] | Mapping[float, float]


def line_chart(
    title: str, lines: Sequence[Line], x: str, y: str, *, share: bool = False, level: float = 0, note: str = ""
) -> Chart | None:
    """Draw `lines` as an SVG chart whose axes are called `x` and `y`. Lines without points are left out.

    It is None if no line has three points, since fewer show no trend.

    With `share`, y runs from 0 to 100%. A `level` other than 0 is drawn as a dashed line.
    """
    if all(len(line.points) < 3 for line in lines):
        return None
    plot = Plot(figsize=(4, 2.6))
    axes = plot.add_axes((0.17, 0.18, 0.76, 0.78), xlabel=x, ylabel=y)
    legend = {}
    for colour, name, points in lines:
        if not points:
            continue
        legend[name] = to_hex(nth_colour(colour))
        marker = "o" if len(points) < 20 else ""
        axes.plot(list(points), list(points.values()), color=legend[name], marker=marker, ms=4, clip_on=False)
    if level:
        axes.axhline(level, color="grey", linestyle="--", linewidth=1)
    if share:
        axes.set_ylim(0, 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax or 1)
    if x == "recall":
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    plot.savefig(svg, format="svg", metadata={"Date": None})
    return Chart(title, svg.getvalue(), legend, note)
