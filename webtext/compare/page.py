"""OUT/comparison.html: the verdicts with their intervals, the curves, and the text that sets the arms apart."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np

from webtext.compare import wording
from webtext.core.html.axes import Axis
from webtext.core.html.charts import COLOURS, Chart, Series, intervals, line_chart
from webtext.core.html.frame import render_page
from webtext.train.plan.law import Law

_FIT_POINTS = 20


def render(comparison: dict[str, Any]) -> str:
    training = comparison["training"]
    colours = {arm["name"]: number % COLOURS for number, arm in enumerate(training["arms"])}
    texts = [text | {"intervals": _intervals(text["verdicts"])} for text in training["texts"]]
    tables = [table for size in (training["ladder"] or {}).get("sizes", []) for table in size["texts"]] or texts
    return render_page(
        Path(__file__).with_suffix(".html"),
        comparison=comparison,
        training=training,
        paths={corpus["name"]: corpus["path"] for corpus in comparison["corpora"]},
        texts=texts,
        verdicts=[verdict for table in tables for verdict in table["verdicts"]],
        colours=colours,
        curves=_curves(training["curves"]),
        ladders={text["name"]: _ladder(training["ladder"], text["name"]) for text in texts if training["ladder"]},
        wording=wording,
        mean=statistics.fmean,
    )


def _intervals(verdicts: list[dict[str, Any]]) -> Any:
    return intervals([(verdict["difference"], verdict["margin"]) for verdict in verdicts])


def _curves(curves: dict[str, list[list[float]]]) -> list[Chart]:
    """The first steep fall flattens all that follows, so the second half has a chart of its own."""
    charts = []
    for title, start in (("Training loss", 0), ("The second half", 0.5)) if any(curves.values()) else ():
        series = [
            Series(name, [(x, y) for x, y in curve if x >= start * curve[-1][0]], "line" if n < COLOURS else "dashed")
            for n, (name, curve) in enumerate(curves.items())
        ]
        charts.append(line_chart(title, series, Axis("tokens", zero=not start), Axis("nats per token")))
    return charts


def _ladder(ladder: dict[str, Any], text: str) -> Chart:
    """Draw each arm's scores as dots, and its law with its interval, up to the forecast."""
    series = []
    for colour, fitted in enumerate(law for law in ladder["laws"] if law["text"] == text):
        law, points = Law.from_json(fitted), [point for point in fitted["points"] if not point["is_aside"]]
        low, high = ([point[key] for key in ("parameters", "tokens")] for point in (points[0], fitted["forecast"]))
        path = [(6 * size * tokens, law.predict(size, tokens)) for size, tokens in np.geomspace(low, high, _FIT_POINTS)]
        for side in (-1, 0, 1):
            line = [(flops, one["bits_per_byte"] + side * one["margin"]) for flops, one in path]
            series.append(Series("", line, "faint" if side else "dashed", colour))
        dots = [(6 * point["parameters"] * point["tokens"], statistics.fmean(point["scores"])) for point in points]
        series.append(Series(fitted["arm"], dots, "dots", colour))
    return line_chart("Score against compute", series, Axis("6 x parameters x tokens", log=True), Axis("bits per byte"))
