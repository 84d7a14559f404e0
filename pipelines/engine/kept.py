"""From dedup on, each step that drops or edits documents says how much is left. The shards are planned by that."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.filters.counts import FilterCounts, add_up
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.summaries import Filtered, Kept
from webtext.pipelines.engine.tables import is_alive, write_records
from webtext.pipelines.engine.units import Output


class Left(NamedTuple):
    documents: int
    text_bytes: int
    metadata_bytes: int
    counts: FilterCounts  # to add to those of the filters


def write_left(out: Output, records: pa.Table, counts: FilterCounts | None = None) -> Left:
    write_records(out, records)
    kept = records.select(["text_bytes", "metadata"]).filter(is_alive(records))
    sizes = (pc.sum(column).as_py() or 0 for column in (kept["text_bytes"], pc.binary_length(kept["metadata"])))
    return Left(len(kept), next(sizes), next(sizes), counts or {})


def sum_up(state: State, values: list[Left]) -> None:
    state.put(Kept(*(sum(getattr(value, name) for value in values) for name in Left._fields[:3])))
    state.put(Filtered(add_up([state.get(Filtered).counts, *(value.counts for value in values)])))
