"""A comparison as lines for a terminal. --json prints what this is made from."""

import json
import statistics
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from webtext.compare import wording
from webtext.compare.wording import document_name, why_dropped
from webtext.core.figures import short
from webtext.core.inert import cut, one_line
from webtext.core.tables import table
from webtext.corpus.manifest import SPLITS

_WIDTH = 116


def summary(comparison: dict[str, Any]) -> str:
    parts: list[Iterable[str]] = [
        [f"{one['name']}  {one['path']}  (corpus {one['corpus_id'][:12]})" for one in comparison["corpora"]]
    ]
    for pair in comparison["differences"]:
        other = pair["b"]
        parts += [
            _settings(pair["settings"], other),
            _funnel(pair["funnel"], other),
            _documents(pair["documents"], other),
        ]
    if training := comparison.get("training"):
        parts += [_arms(training), *map(_scores, training.get("texts", []))]
        if ladder := training.get("ladder"):
            parts += [_ladder(ladder, text["name"]) for text in training["texts"] if text["passages"]]
    return "\n\n".join("\n".join(map(one_line, lines)) for lines in parts)


def _settings(settings: dict[str, Any], other: str) -> Iterator[str]:
    yield f"Settings, A -> {other}" if settings else f"The settings of A and {other} are the same."
    for key, sides in settings.items():
        a, b = sides["a"], sides["b"]
        change = f"{_value(a)} -> {_value(b)}"
        if isinstance(a, list) and isinstance(b, list) and len(change) > 60 and set(a) != set(b):  # block lists
            changes = {"without": [item for item in a if item not in b], "with": [item for item in b if item not in a]}
            change = ", ".join(f"{word} {_value(items)}" for word, items in changes.items() if items)
        yield f"  {key:<32}  {change}"


def _value(value: object) -> str:
    return cut(json.dumps(value, ensure_ascii=False), 70)


def _funnel(funnel: dict[str, Any], other: str) -> Iterator[str]:
    rows = [("Funnel", "A", other, f"{other} - A")]
    for step, sides in funnel.items():
        label, change = step if step in ("read", *SPLITS, "tokens") else f"  {step}", sides["b"] - sides["a"]
        rows.append((label, f"{sides['a']:,}", f"{sides['b']:,}", f"{change:+,}" if change else ""))
    yield from table(rows).splitlines()


def _documents(documents: dict[str, Any], second: str) -> Iterator[str]:
    edited = f" ({documents['different_text']:,} with different text)" if documents["different_text"] else ""
    yield f"Kept by both: {documents['both']:,}{edited}"
    for side, keeper, other in (("a", "A", second), ("b", second, "A")):
        causes = documents[f"only_{side}"]
        yield f"Kept only by {keeper}: {sum(cause['count'] for cause in causes):,}"
        for cause in causes:
            yield f"{cause['count']:>9,}  {why_dropped(cause, other)}"
            for example in cause["examples"]:
                detail = (example["detail"] or "").removeprefix(cause["rule"] or "").removeprefix(": ")
                yield cut(f"{'':<13}{example['id']}  {document_name(example)}", _WIDTH)
                yield cut(f"{'':<15}{f'[{detail}] ' if detail else ''}{' '.join(example['text'].split())}", _WIDTH)


def _table(rows: list[list[str]], *text_columns: int) -> list[str]:
    return table([map(one_line, row) for row in rows], text_columns, "  ").split("\n")


def _arms(training: dict[str, Any]) -> Iterator[str]:
    yield wording.method(training)
    rows = [["arm", "parameters", "tokens", "epochs", ""]]
    for arm in training["arms"]:
        sizes = f"{arm['parameters']:,}", f"{arm['tokens']:,}", f"{arm['epochs']:.3g}"
        rows.append([arm["name"], *sizes, wording.varied(arm)])
    yield from _table(rows, 0, 4)
    for warning in training["warnings"]:
        yield from textwrap.wrap(f"Warning: {warning}", _WIDTH, initial_indent="  ", subsequent_indent="    ")


def _scores(text: dict[str, Any]) -> Iterator[str]:
    yield f"Bits per byte on {wording.scored(text)}"
    yield f"  Left out: {wording.left_out(text['left_out'])}"
    if not text["passages"]:
        return
    rows = [["best first", "mean", "deviation", "lowest", "highest"]]
    figures: list[Callable[[list[float]], float]] = [statistics.fmean, statistics.stdev, min, max]
    for name in text["ranking"]:
        scores = text["scores"][name]
        rows.append([name, *(f"{figure(scores):.4f}" for figure in figures)])
    yield from _table(rows, 0)
    rows = [["", "difference", "could find", "2x seeds", "2x tokens, at best", "at 95% confidence"]]
    for one in text["verdicts"]:
        limits = (f"{one[key]:.4f}" for key in ("detectable", "with_twice_the_seeds", "with_twice_the_tokens"))
        rows.append([f"{one['b']} - {one['a']}", wording.difference(one), *limits, wording.conclusion(one)])
    yield from _table(rows, 0, 5) if text["verdicts"] else ()


def _ladder(ladder: dict[str, Any], name: str) -> Iterator[str]:
    yield f"Bits per byte on {name}, as the models grow"
    laws = [law for law in ladder["laws"] if law["text"] == name]
    rows = [["parameters", "tokens", *(law["arm"] for law in laws)]]
    for size in ladder["sizes"]:
        scores = next(text["scores"] for text in size["texts"] if text["name"] == name)
        means = (f"{statistics.fmean(by_seed):.4f}" for by_seed in scores.values())
        rows.append([short(size["parameters"]), short(size["tokens"]), *means])
    far = [law["forecast"] for law in laws]
    forecasts = (f"{one['bits_per_byte']:.4f} ± {one['margin']:.4f}" for one in far)
    rows.append([f"forecast: {short(far[0]['parameters'])}", short(far[0]["tokens"]), *forecasts])
    yield from _table(rows, 0)
    yield from (f"  {law['arm']} {wording.law(law)}" for law in laws)
    yield from (f"  {wording.order(pair)}" for pair in ladder["order"] if pair["text"] == name)
