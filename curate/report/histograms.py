"""The report's histograms of the scores: one pass finds each score's range, and a second fills the bins."""

import math
from collections.abc import Sequence

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webtext.corpus.repeats import is_repeat
from webtext.curate.report.evidence import ScoreBin, name_of

Extremes = dict[str, tuple[float, float]]
Edges = dict[str, list[float]]
Bins = dict[str, list[ScoreBin]]

_MOST_BINS = 25


def extremes(records: pa.Table, names: list[str]) -> Extremes:
    columns = zip(names, (column[~np.isnan(column)] for column in _scored(records, names)[1]), strict=True)
    return {name: (float(scores.min()), float(scores.max())) for name, scores in columns if len(scores)}


def choose_edges(parts: Sequence[Extremes], names: list[str]) -> Edges:
    ends = {name: [end for part in parts for end in part.get(name, ())] for name in names}
    return {name: _round_edges(min(scores), max(scores)) for name, scores in ends.items() if scores}


def fill_bins(records: pa.Table, edges: Edges) -> Bins:
    records, columns = _scored(records, list(edges))
    tokens, bins = pc.fill_null(records["tokens"], 0).to_numpy() + 1, Bins()
    # What a condition left out has no text any more.
    can_be_shown = np.asarray(records["text_bytes"].is_valid(), bool) & ~is_repeat(records["id"])
    for (name, bounds), scores in zip(edges.items(), columns, strict=True):
        places = np.where(np.isnan(scores), -1, np.searchsorted(bounds[1:-1], scores, "right"))
        bins[name] = []
        for number in range(len(bounds) - 1):
            rows, sample = np.flatnonzero(places == number), None
            for row in rows[can_be_shown[rows]][:1]:
                (first,) = records.take([row]).to_pylist()
                sample = first["id"], name_of(first), float(scores[row]), first["key"]
            bins[name].append(ScoreBin(bounds[number], bounds[number + 1], len(rows), int(tokens[rows].sum()), sample))
    return bins


def add_bins(parts: Sequence[Bins]) -> Bins:
    def added(*bins: ScoreBin) -> ScoreBin:
        sample = min((each.sample for each in bins if each.sample), default=None)
        return ScoreBin(*bins[0][:2], sum(each.documents for each in bins), sum(each.tokens for each in bins), sample)

    return {name: list(map(added, *(part[name] for part in parts))) for name in parts[0]} if parts else {}


def _scored(records: pa.Table, names: list[str]) -> tuple[pa.Table, NDArray[np.float64]]:
    """Take the kept documents, and those that only a cut dropped. A missing score is NaN."""
    is_cut = pc.match_substring_regex(pc.field("rule"), r"^(score|select)\.")
    records = records.filter((pc.field("reason").is_null() | is_cut) & pc.field("scores").is_valid()).sort_by("id")
    rows = [[scores.get(name) for name in names] for scores in map(orjson.loads, records["scores"].to_pylist())]
    return records, np.array(rows, np.float64).reshape(len(rows), len(names)).T


def _round_edges(low: float, high: float) -> list[float]:
    """
    >>> _round_edges(0.31, 4.6)[::11]
    [0.2, 2.4, 4.6]
    """
    least = max(high - low, abs(high) / 1e6, 1e-5) / (_MOST_BINS - 1)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    first, last = (math.floor(round(end / step, 9)) for end in (low, high))
    return [float(f"{number * step:.12g}") for number in range(first, last + 2)]
