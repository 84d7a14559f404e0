"""DIR/report.html. The template cuts every list and every text, so the page's size is bounded."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from webtext.core.figures import share
from webtext.core.html.axes import Axis
from webtext.core.html.charts import Bar, Chart, bar_chart
from webtext.core.html.frame import render_page
from webtext.corpus.manifest import SPLITS, Manifest
from webtext.curate.filters.counts import counted
from webtext.curate.records import Reason
from webtext.curate.report.differences import COMPARED_CHARACTERS, differences
from webtext.curate.report.evidence import LENGTH_EDGES, Evidence, Example, Histogram, Part
from webtext.curate.report.explain import MEANINGS
from webtext.curate.report.funnel import funnel_rows

_MOST_YEARS = 50


class _Rule(NamedTuple):
    name: str
    dropped: int
    samples: list[Example]


def report_page(manifest: Manifest, evidence: Evidence) -> str:
    counts = manifest.counts
    rules: dict[str, list[_Rule]] = {reason: [] for reason in Reason if reason in counts["reasons"]}
    for (reason, rule), dropped in sorted(evidence.rules.items(), key=lambda item: (-item[1], item[0])):
        if reason:
            rules[reason].append(_Rule(rule, dropped, evidence.samples.get((reason, rule), [])))
    return render_page(
        Path(__file__).with_suffix(".html"),
        manifest=manifest,
        counts=counts,
        evidence=evidence,
        documents=sum(counts["outcomes"][split] for split in SPLITS),
        tokens=sum(counts["tokens"].values()),
        funnel=funnel_rows(counts),
        tokens_left=_tokens_left(counts, evidence.tokens),
        score_charts={score.name: _score_chart(score) for score in evidence.scores},
        rules=rules,
        meanings=MEANINGS,
        lengths=_length_chart(evidence.lengths),
        dates=_date_chart(evidence.years),
        counted=counted,
        differences=differences,
        compared=COMPARED_CHARACTERS,
    )


def _tokens_left(counts: dict[str, Any], tokens: Counter[str]) -> dict[str, int]:
    """By the funnel's row, from the one before the first that removed any text."""
    labels = [row.label for row in funnel_rows(counts)]
    first = next((number for number, label in enumerate(labels) if tokens[label]), len(labels))
    return {
        label: tokens[""] + sum(tokens[later] for later in labels[number + 1 :])
        for number, label in enumerate(labels)
        if number >= first - 1
    }


def _score_chart(score: Histogram) -> Chart:
    bars = [Bar(low, high, count, f"{low:g} to {high:g}: {count:,}") for low, high, count, *_ in score.bins]
    return bar_chart("Documents by score", bars, Axis(score.name), Axis("documents", whole=True))


def _date_chart(years: list[Part]) -> Chart | None:
    """One wrong date would squeeze all the others, so the chart spans only the years that have the most tokens."""
    dated = {int(part.name): part for part in years if part.name}
    if not dated:
        return None
    spans = (range(first, first + _MOST_YEARS) for first in sorted(dated))
    span = max(spans, key=lambda span: sum(dated[year].tokens for year in span if year in dated))
    bars = [
        Bar(year - 0.5, year + 0.5, part.tokens, f"{year}: {part.documents:,} documents, {part.tokens:,} tokens")
        for year, part in dated.items()
        if year in span
    ]
    shown = share(sum(bar.height for bar in bars), sum(part.tokens for part in years))
    tokens = Axis(f"tokens, {shown} of all", whole=True)
    return bar_chart("Dates", bars, Axis("year", whole=True, years=True), tokens)


def _length_chart(lengths: Counter[int]) -> Chart:
    bins = ((LENGTH_EDGES[number], LENGTH_EDGES[number + 1], count) for number, count in sorted(lengths.items()))
    bars = [Bar(low, high, count, f"{low:,} to {high - 1:,} tokens: {count:,}") for low, high, count in bins]
    return bar_chart("Lengths", bars, Axis("tokens", log=True, whole=True), Axis("kept documents", whole=True))
