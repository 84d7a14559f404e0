"""Runs `emit` and `decide` of a CorpusStage, and leaves its decisions in a table by the key of their documents."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.columns import each_value
from webtext.curate.dedup.bands import bucket_sizes
from webtext.curate.records import hash_key
from webtext.curate.stages.base import CorpusStage, Member, Members
from webtext.curate.stages.packing import packed, unpacked
from webtext.pipelines.engine.blobs import SORT_KEY, Blobs
from webtext.pipelines.engine.exchange import Partition
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import KEY
from webtext.pipelines.engine.shared_filters import SharedFilter
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import from_rows, sort_key_of, write_by
from webtext.pipelines.engine.units import Output, batches

Name = tuple[bytes, str]  # of a document: the key of its record, and its id

_EMITTED = pa.schema({"group": pa.binary(), "key": KEY, "id": pa.string(), "value": pa.binary()})  # by its group
_DECISIONS = pa.schema({"key": KEY, "id": pa.string(), "decision": pa.binary()})
_ROWS_PER_UNIT = 500_000
_ROWS_AS_OBJECTS = 10_000


def deciding_steps(shared: SharedFilter[CorpusStage], counted_in: str) -> Iterator[Step[None]]:
    """emitted -> decisions"""

    def step(name: str, function: Callable[..., None], read: str, written: str) -> Step[None]:
        plan = Ranges(read, rows=_ROWS_PER_UNIT)
        return Step(name, counted_in, plan, function, (shared,), writes=(written,), minor=True)

    yield step(f"count {counted_in}", _decide, "emitted", "decisions")
    if shared.filter.has_second_round:
        yield step(f"list {counted_in} again", _emit_again, "decisions", "emitted")
        yield step(f"count {counted_in} again", _decide, "emitted", "decisions")


def write_emitted(out: Output, emitted: Iterable[tuple[Name, Iterable[tuple[Any, Any]]]]) -> None:
    rows = ((packed(group), *name, packed(value)) for name, pairs in emitted for group, value in pairs)
    table = _table(rows, _EMITTED)
    hashes = (sort_key_of(hash_key("", group)) for group in each_value(table["group"]))
    out.table("emitted", table, np.fromiter(hashes, np.int64, len(table)))


def read_decisions(store: Blobs, part: Partition) -> dict[Name, list[Any]]:
    decisions = defaultdict(list)
    for key, name, decision in _rows(part.read(store, _DECISIONS).sort_by("decision"), _DECISIONS.names):
        decisions[key, name].append(unpacked(decision))
    return dict(decisions)


def _emit_again(out: Output, part: Partition, shared: SharedFilter[CorpusStage]) -> None:
    stage = shared.load(out.store)
    write_emitted(out, ((name, stage.emit_again(each)) for name, each in read_decisions(out.store, part).items()))


def _decide(out: Output, part: Partition, shared: SharedFilter[CorpusStage]) -> None:
    stage, rows = shared.load(out.store), part.read(out.store, _EMITTED).sort_by(SORT_KEY)
    rows = rows.filter(bucket_sizes(rows[SORT_KEY].to_numpy()) >= stage.fewest_members)
    groups = _groups(rows.sort_by([(name, "ascending") for name in _EMITTED.names]))
    decided = (pair for key, members in groups for pair in stage.decide(unpacked(key), members))
    decisions = _table(((member.hash, member.id, packed(decision)) for member, decision in decided), _DECISIONS)
    write_by(out, "decisions", decisions)


@dataclass(frozen=True)
class _StoredMembers:
    rows: pa.Table

    def __iter__(self) -> Iterator[Member]:
        return (Member(key, name, unpacked(value)) for key, name, value in _rows(self.rows, ["key", "id", "value"]))

    def __len__(self) -> int:
        return len(self.rows)


def _groups(rows: pa.Table) -> Iterator[tuple[bytes, Members]]:
    """Small groups become lists, many at a time. A large one stays in Arrow."""
    runs, start = pc.run_end_encode(rows["group"].combine_chunks()), 0
    sizes = zip(each_value(runs.values), np.diff(runs.run_ends, prepend=0).tolist(), strict=True)
    for groups in batches(sizes, lambda group: group[1], _ROWS_AS_OBJECTS):
        stored = _StoredMembers(rows.slice(start, sum(size for _, size in groups)))
        members, start = iter(stored), start + len(stored)
        for key, size in groups:
            yield key, stored if size > _ROWS_AS_OBJECTS else list(itertools.islice(members, size))


def _rows(table: pa.Table, columns: list[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(each_value(table[name]) for name in columns), strict=True)


def _table(rows: Iterable[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    parts = (from_rows(batch, schema) for batch in batches(rows, lambda _: 1, _ROWS_AS_OBJECTS))
    return pa.concat_tables([schema.empty_table(), *parts])
