"""The report's histograms of the scores: one pass finds each score's range, and a second fills the bins."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webtext.curate.report.evidence import ScoreBin
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.exchange import file_units
from webtext.pipelines.engine.schemas import RECORDS
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Columns
from webtext.pipelines.engine.tables import is_alive, mask, only
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages.report_units import name_of

_MOST_BINS = 25


@dataclass(frozen=True)
class Histograms:
    edges: dict[str, list[float]] = field(default_factory=dict)
    bins: dict[str, list[ScoreBin]] = field(default_factory=dict)


def score_steps() -> Iterator[Step[Any]]:
    yield Step("score ranges", "records", partial(_units, of_edges=False), _extremes, finish=_choose_edges, minor=True)
    yield Step("score bins", "records", partial(_units, of_edges=True), _fill, finish=_add_bins, minor=True)


def _units(state: State, of_edges: bool) -> list[Unit]:
    wanted = state.get(Histograms).edges if of_edges else state.get(Columns).scores
    return file_units(state, "records", wanted) if wanted else []


def _scored(out: Output, blob: Blob, names: list[str]) -> tuple[pa.Table, NDArray[np.float64]]:
    """Take the kept documents, and those that only a cut dropped. A missing score is NaN."""
    records = out.store.read(
        [blob], only(RECORDS, "key", "id", "url", "input", "source_id", "reason", "rule", "tokens", "scores")
    )
    is_cut = mask(pc.match_substring_regex(records["rule"], r"^(score|select)\."))
    records = records.filter((is_alive(records) | is_cut) & mask(records["scores"].is_valid())).sort_by("id")
    rows = [[own.get(name) for name in names] for own in map(orjson.loads, records["scores"].to_pylist())]
    return records, np.array(rows, np.float64).reshape(len(rows), len(names)).T


def _extremes(out: Output, blob: Blob, names: list[str]) -> dict[str, tuple[float, float]]:
    columns = (column[~np.isnan(column)] for column in _scored(out, blob, names)[1])
    return {name: (float(own.min()), float(own.max())) for name, own in zip(names, columns, strict=True) if len(own)}


def _choose_edges(state: State, values: list[dict[str, tuple[float, float]]]) -> None:
    ends = {name: [end for value in values for end in value.get(name, ())] for name in state.get(Columns).scores}
    state.put(Histograms({name: _round_edges(min(own), max(own)) for name, own in ends.items() if own}))


def _round_edges(low: float, high: float) -> list[float]:
    """
    >>> _round_edges(0.31, 4.6)[::11]
    [0.2, 2.4, 4.6]
    """
    least = max(high - low, abs(high) / 1e6, 1e-5) / (_MOST_BINS - 1)
    step = next(own for factor in (1, 2, 5, 10) if (own := factor * 10.0 ** math.floor(math.log10(least))) >= least)
    first, last = (math.floor(round(end / step, 9)) for end in (low, high))
    return [float(f"{number * step:.12g}") for number in range(first, last + 2)]


def _fill(out: Output, blob: Blob, edges: dict[str, list[float]]) -> dict[str, list[ScoreBin]]:
    records, columns = _scored(out, blob, list(edges))
    tokens, found = pc.fill_null(records["tokens"], 0).to_numpy() + 1, dict[str, list[ScoreBin]]()
    for (name, own), scores in zip(edges.items(), columns, strict=True):
        places = np.where(np.isnan(scores), -1, np.searchsorted(own[1:-1], scores, "right"))
        found[name] = []
        for number in range(len(own) - 1):
            rows = np.flatnonzero(places == number)
            sample = _sample(records.slice(rows[0], 1).to_pylist()[0], float(scores[rows[0]])) if len(rows) else None
            found[name].append(ScoreBin(own[number], own[number + 1], len(rows), int(tokens[rows].sum()), sample))
    return found


def _sample(row: dict[str, Any], score: float) -> tuple[str, str, float, bytes]:
    return row["id"], name_of(row), score, row["key"]


def _add_bins(state: State, values: list[dict[str, list[ScoreBin]]]) -> None:
    def added(bins: tuple[ScoreBin, ...]) -> ScoreBin:
        sample = min((own.sample for own in bins if own.sample), default=None)
        return ScoreBin(*bins[0][:2], sum(own.documents for own in bins), sum(own.tokens for own in bins), sample)

    edges = state.get(Histograms).edges
    state.put(
        Histograms(edges, {name: [*map(added, zip(*(own[name] for own in values), strict=True))] for name in edges})
    )
