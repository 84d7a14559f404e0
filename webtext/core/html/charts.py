"""Line charts, bar charts and intervals in SVG.

Every position is a percentage of the plot, so a chart fills any width while its text and strokes keep their size.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from webtext.core.html.axes import Axis, Scale, Tick
from webtext.core.html.frame import render, stylesheet

Point = tuple[float, float]
Style = Literal["line", "marked", "dots", "dashed", "faint"]  # "marked" is a line with a dot at each point

COLOURS = 6  # as in chart.css
_TEMPLATE = Path(__file__).with_name("chart.html")


class Series(NamedTuple):
    name: str  # in the legend, unless empty
    points: Sequence[Point]  # one that an axis cannot show, such as NaN, leaves a gap
    style: Style = "line"
    colour: int | None = None  # by default, its place among the series


class Bar(NamedTuple):
    start: float
    end: float
    height: float
    note: str = ""  # shown under the pointer


class _Line(NamedTuple):
    name: str
    style: Style
    colour: int
    path: str
    dots: list[Point]


@dataclass(frozen=True)
class Chart:
    """Put it in a template as it is, or save its `svg()`."""

    title: str
    x: Axis
    y: Axis
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: Sequence[_Line] = ()
    bars: Sequence[Bar] = ()
    marks: Sequence[Tick] = ()  # upright lines; a label is shown under the pointer
    top_ticks: Sequence[Tick] = ()  # of a second scale along x

    def __html__(self) -> str:
        return render(_TEMPLATE, chart=self, style=None)

    def svg(self) -> str:
        """Return a file of its own."""
        return render(_TEMPLATE, chart=self, style=stylesheet("colours.css", "chart.css"))


def line_chart(
    title: str, series: Sequence[Series], x: Axis, y: Axis, marks: Sequence[Tick] = (), top_ticks: Sequence[Tick] = ()
) -> Chart:
    """`marks` and `top_ticks` stand at values of x. Those outside the series are left out."""

    def is_shown(point: Point) -> bool:
        return x.shows(point[0]) and y.shows(point[1])

    shown = [point for one in series for point in one.points if is_shown(point)]
    across, up = Scale(x, [point[0] for point in shown], pad=False), Scale(y, [point[1] for point in shown], pad=True)
    lines = []
    for number, one in enumerate(series):
        runs = [
            [(across.at(point[0]), round(100 - up.at(point[1]), 2)) for point in run]
            for visible, run in itertools.groupby(one.points, is_shown)
            if visible
        ]
        path = "".join("M" + " ".join(f"{left:g},{top:g}" for left, top in run) for run in runs if one.style != "dots")
        dots = [point for run in runs for point in run if len(run) == 1 or one.style in ("marked", "dots")]
        lines.append(_Line(one.name, one.style, (number if one.colour is None else one.colour) % COLOURS, path, dots))

    def inside(ticks: Sequence[Tick]) -> list[Tick]:
        return [Tick(at, tick.label) for tick in ticks if 0 <= (at := across.at(tick.at)) <= 100]

    return Chart(title, x, y, across.ticks, up.ticks, lines=lines, marks=inside(marks), top_ticks=inside(top_ticks))


def bar_chart(title: str, bars: Sequence[Bar], x: Axis, y: Axis) -> Chart:
    """Draw upright bars over ranges of x, as in a histogram."""
    bars = [bar for bar in bars if x.shows(bar.start) and x.shows(bar.end) and y.shows(bar.height)]
    across = Scale(x, [edge for bar in bars for edge in (bar.start, bar.end)], pad=False)
    up = Scale(y, [*(bar.height for bar in bars), 0.5 if y.log else 0], pad=True)
    placed = [
        bar._replace(start=across.at(bar.start), end=across.at(bar.end), height=up.at(bar.height)) for bar in bars
    ]
    return Chart(title, x, y, across.ticks, up.ticks, bars=placed)


class Intervals(NamedTuple):
    """Estimates on one axis, for the macros `interval` and `interval_axis` of parts.html."""

    rows: list[tuple[float, float, float]]  # the low end, the estimate and the high end
    zero: float
    ticks: list[Tick]


def intervals(estimates: Sequence[tuple[float, float]]) -> Intervals:
    """Take each value with its margin."""
    ends = [(value - margin, value, value + margin) for value, margin in estimates]
    scale = Scale(Axis(zero=True), list(itertools.chain(*ends)), pad=True)
    return Intervals(
        [(scale.at(low), scale.at(at), scale.at(high)) for low, at, high in ends], scale.at(0), scale.ticks
    )
