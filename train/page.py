"""RUN/report.html: a run's curves and throughput."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from webtext.core.html.axes import Axis, Scale, Tick
from webtext.core.html.charts import Chart, Series, line_chart
from webtext.core.html.frame import PAGE, render_page
from webtext.core.storage import Location
from webtext.train.curves import Curve, read_curves
from webtext.train.metrics import METRICS, perplexity
from webtext.train.model.families import count_parameters
from webtext.train.run_folder import RUN_FILE
from webtext.train.sample_text import SampleText, read_samples
from webtext.train.settings import Settings

_POINTS = 400  # of one curve
_MARKED_POINTS = 40
_SAMPLES = 10
_CHARTED = 6  # sources or tasks: one for each colour
_TASK_FIELDS = ("accuracy", "normalized_accuracy", "perplexity")
_STEPS = Axis("step", zero=True, whole=True)
_STEPS_AND_TOKENS = Axis("step; tokens along the top", zero=True, whole=True)
# Field, title and axis. A run gets those that it logged.
_MEASURES = (
    ("tokens_per_second", "Throughput", Axis("tokens per second", zero=True)),
    ("mfu", "Use of the devices", Axis("share of their peak FLOP/s", zero=True)),
    ("lr", "Learning rate", Axis(zero=True)),
    ("grad_norm", "Gradient norm", Axis("before clipping", log=True)),
    ("balance_loss", "Balancing loss", Axis("of the experts")),
    ("loss_scale", "Loss scale", Axis(log=True)),
)


class _Source(NamedTuple):
    name: str
    samples: float | None
    epochs: float | None
    validation_loss: float | None


def write_page(run: Path) -> Path:
    """Write the page from what the run has logged so far, and return its path."""
    stored = json.loads((run / RUN_FILE).read_bytes())
    curves = read_curves(run / METRICS)
    loss, validation, speeds = curves["loss"], curves["validation_loss"], curves["tokens_per_second"].finite()
    names, tasks = _names(curves, "samples", "validation_loss"), _names(curves, "accuracy")
    sources = [
        _Source(name, *(_last(curves[f"{field}/{name}"]) for field in ("samples", "epoch", "validation_loss")))
        for name in names
    ]
    scores = ((value, int(step)) for step, value in zip(validation.steps, validation.values, strict=True))
    best = min((score for score in scores if not math.isnan(score[0])), default=None)
    settings = Settings.from_json(stored["settings"])
    resumes = [Tick(step, f"resumed after step {step:,}") for step in stored.get("resumed_at", [])[-_MARKED_POINTS:]]
    tokens = _token_ticks(loss, curves["tokens"], settings.step_tokens)
    page = render_page(
        Path(__file__).with_suffix(".html"),
        name=run.name,
        corpus_id=stored["corpus_id"],
        sections=stored["settings"],
        settings=settings,
        parameters=count_parameters(settings.model),
        tokens=_last(curves["tokens"]),
        flops=_last(curves["flops"]),
        is_resumed=bool(resumes),
        step=int(loss.steps[-1]) if loss else 0,
        loss=_last(loss),
        epochs=_last(curves["epoch"]),
        best=best and {"loss": best[0], "step": best[1], "perplexity": perplexity(best[0])},
        speed=np.median(speeds) if len(speeds) else None,
        peak_memory=max(curves["peak_memory_bytes"].finite(), default=None),
        not_finite=len(curves["grad_norm"]) - len(curves["grad_norm"].finite()),
        is_thinned=len(loss) > _POINTS,
        sources=sources,
        loss_chart=_loss_chart("Loss", _per_step("training", loss), validation, _STEPS_AND_TOKENS, resumes, tokens),
        tasks={name: [_last(curves[f"{field}/{name}"]) for field in _TASK_FIELDS] for name in tasks},
        texts=_spread(read_samples(run)),
        charts=_charts(curves, names, tasks, resumes),
    )
    Location.parse(run / PAGE).write_bytes(page.encode(), durable=False)
    return run / PAGE


def _spread(samples: list[SampleText]) -> list[SampleText]:
    """Take the first, the last and some between them, with the newest on top."""
    places = {(len(samples) - 1) * at // (_SAMPLES - 1) for at in range(_SAMPLES)} if samples else set()
    return [samples[place] for place in sorted(places, reverse=True)]


def _names(curves: Mapping[str, Curve], *kinds: str) -> list[str]:
    """List the sources or tasks that have fields of these kinds."""
    fields = (field.partition("/") for field, curve in curves.items() if curve)
    return sorted({name for kind, _, name in fields if name and kind in kinds})


def _last(curve: Curve) -> float | None:
    return curve.values[-1] if curve and not math.isnan(curve.values[-1]) else None


def _token_ticks(loss: Curve, tokens: Curve, step_tokens: int) -> list[Tick]:
    """Put round counts of tokens at the steps that reached them. The batch may have changed on the way."""
    if not loss:
        return []
    steps, counts = (tokens.steps, tokens.values) if tokens else (loss.steps[-1:], [loss.steps[-1] * step_tokens])
    ticks = Scale(Axis(zero=True, whole=True), counts[-1:], pad=False).ticks
    return [Tick(float(np.interp(tick.at / 100 * counts[-1], [0, *counts], [0, *steps])), tick.label) for tick in ticks]


def _charts(curves: Mapping[str, Curve], sources: list[str], tasks: list[str], resumes: list[Tick]) -> list[Chart]:
    charts = []
    if len(loss := curves["loss"]) >= _MARKED_POINTS:  # the first steep fall flattens all that follows
        half = loss.steps[-1] / 2
        means, validation = _per_step("training", loss.since(half))[1:], curves["validation_loss"].since(half)
        charts.append(_loss_chart("Loss, the second half", means, validation, Axis("step", whole=True), resumes))
    for kind, names, title, axis in (
        ("validation_loss", sources, "Validation loss by source", Axis("nats per token")),
        ("accuracy", tasks, "Accuracy by task", Axis("share of the questions", zero=True)),
    ):
        if scored := [name for name in names if curves[f"{kind}/{name}"]]:
            series = [_validation(name, curves[f"{kind}/{name}"], at) for at, name in enumerate(scored[:_CHARTED])]
            title += f" (the first {len(series)})" if len(series) < len(scored) else ""
            charts.append(line_chart(title, series, _STEPS, axis, resumes))
    return charts + [
        line_chart(title, _per_step("", curves[field]), _STEPS, axis, resumes)
        for field, title, axis in _MEASURES
        if curves[field]
    ]


def _loss_chart(
    title: str, training: list[Series], validation: Curve, steps: Axis, resumes: list[Tick], tokens: Sequence[Tick] = ()
) -> Chart:
    validated = [_validation("validation", validation, colour=1)] if validation else []
    return line_chart(title, training + validated, steps, Axis("nats per token"), resumes, tokens)


def _per_step(name: str, curve: Curve) -> list[Series]:
    means, extremes = curve.thinned(_POINTS)
    return [Series("", extremes, "faint", colour=0), Series(name, means, colour=0)]


def _validation(name: str, curve: Curve, colour: int) -> Series:
    return Series(name, curve.thinned(_POINTS)[0], "marked" if len(curve) <= _MARKED_POINTS else "line", colour)
