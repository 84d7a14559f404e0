"""Remove: mark the records that a list names or that copy a removed text, then all their duplicates."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.dedup.bands import band_hashes, choose_banding
from webtext.curate.dedup.shingles import jaccard, shingles
from webtext.curate.dedup.signatures import signature
from webtext.curate.records import Reason
from webtext.curate.removals import A_COPY, Removals, first_of
from webtext.pipelines.cache.blobs import Blob, Blobs
from webtext.pipelines.cache.exchange import Partition, file_units, range_units
from webtext.pipelines.cache.state import State
from webtext.pipelines.cache.units import Output, Unit
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.graph.step import Step
from webtext.pipelines.stages.kept import Left, sum_up, write_left
from webtext.pipelines.stages.schemas import KEY, RECORDS, SIGNATURES, TEXTS
from webtext.pipelines.stages.shared_removals import load_removals
from webtext.pipelines.stages.tables import fixed_width, from_rows, join, mask, only, positions, update

# What this run took out, for DIR/removed.parquet.
_REMOVED = pa.schema(
    {**dict.fromkeys(("id", "detail", "url", "source_id", "reason"), pa.string()), "key": KEY, "shingles": pa.binary()}
)
_CLEARED = ("outcome", "rule", "duplicate_of", "similarity", "kept_id", "final_url", "http_status", "scores", "tokens")


@dataclass(frozen=True)
class Marked:
    ids: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)  # of the lists, that have named a record


class Taken(NamedTuple):
    removals: Removals
    rows: list[dict[str, Any]]  # of the records that were not removed before


class Remove(Stage):
    """records, documents and any signatures -> records, removed"""

    name = "remove"

    def __init__(self, removals: Blob, threshold: float) -> None:
        super().__init__()
        self._removals, self._threshold = removals, threshold

    def steps(self) -> Iterator[Step[Any]]:
        plan, shared = partial(range_units, tables=["records", "signatures", "documents"]), (self._removals,)
        read = ("records", "documents")
        yield Step("mark", "records", plan, _mark, (*shared, self._threshold), read, finish=_add, minor=True)
        # A link can name the link that was used in its place, and that the document which was kept in its place.
        # A merge adds one more hop.
        for hop in range(1, 4):
            yield Step(f"follow duplicates {hop}", "records", _with_marks, _follow, finish=_add, minor=True)
        yield Step("drop", "records", _drop_units, _drop, shared, finish=sum_up, minor=True)


def taken(state: State) -> Taken:
    rows = state.space.store.read(state.files("removed"), _REMOVED).to_pylist()
    texts = {row["key"]: np.frombuffer(row["shingles"], "<u8") for row in rows if row["shingles"] is not None}
    return Taken(Removals(set(), {first_of(row["id"]): (row["detail"], row["url"]) for row in rows}, texts), rows)


def _add(state: State, values: list[Marked]) -> None:
    every = [state.get(Marked), *values]
    state.put(
        Marked(sorted({name for own in every for name in own.ids}), sorted({e for own in every for e in own.entries}))
    )


def _marks(state: State) -> Blob:
    """The ids can be many, so the units share one file of them."""
    return state.share("\n".join(state.get(Marked).ids).encode())


def _with_marks(state: State) -> list[Unit]:
    return file_units(state, "records", _marks(state)) if state.get(Marked).ids else []


def _drop_units(state: State) -> list[Unit]:
    return range_units(state, ["records", "documents"], _marks(state))


def _entries(records: pa.Table, removals: Removals) -> list[str | None]:
    columns = (records[name].to_pylist() for name in ("id", "source_id", "url", "final_url"))
    return [removals.entry_for(*row) for row in zip(*columns, strict=True)]


def _mark(
    out: Output, part: Partition, signed: Partition, documents: Partition, shared: Blob, threshold: float
) -> Marked:
    records, removals = part.read(out.store, RECORDS), load_removals(out.store, shared)
    entries, keys = (
        _entries(records, removals),
        {*removals.texts, *_near_copies(out, signed, documents, shared, threshold)},
    )
    rows = zip(records["id"].to_pylist(), records["key"].to_pylist(), entries, strict=True)
    is_marked = [bool(entry) or key in keys or first_of(name) in removals.records for name, key, entry in rows]
    return Marked(_group_ids(records.filter(np.array(is_marked, bool))), sorted(set(filter(None, entries))))


def _near_copies(
    out: Output, signed: Partition, documents: Partition, shared: Blob, threshold: float
) -> Iterator[bytes]:
    """As in dedup, a shared bucket proposes and the exact similarity decides."""
    buckets, removed = _buckets(out.store, shared, threshold), load_removals(out.store, shared).texts
    if not buckets or not signed.blobs:
        return
    table = signed.read(out.store, only(SIGNATURES, "key", "signature")).drop_null()
    hashes = band_hashes(fixed_width(table["signature"], np.uint32), choose_banding(threshold))
    rows = np.flatnonzero(np.isin(hashes, np.fromiter(buckets, np.uint64)).any(axis=1))
    keys = table["key"].take(rows)
    texts = join(keys, out.store.pick(documents.blobs, TEXTS, positions(keys)))["text"]
    for key, text, own in zip(keys.to_pylist(), texts.to_pylist(), hashes[rows].tolist(), strict=True):
        found, proposed = shingles(text), {other for bucket in own for other in buckets.get(bucket, ())}
        if any(jaccard(found, removed[other]) >= threshold for other in proposed):
            yield key


@functools.lru_cache(maxsize=1)
def _buckets(store: Blobs, shared: Blob, threshold: float) -> dict[int, list[bytes]]:
    buckets: dict[int, list[bytes]] = {}
    for key, own in load_removals(store, shared).texts.items():
        for bucket in band_hashes(signature(own)[None], choose_banding(threshold))[0].tolist() if len(own) else ():
            buckets.setdefault(bucket, []).append(key)
    return buckets


def _group_ids(records: pa.Table) -> list[str]:
    return sorted({*records["id"].to_pylist(), *records["kept_id"].drop_null().to_pylist()})


def _is_marked(out: Output, records: pa.Table, marks: Blob) -> Any:
    ids = pa.array(out.store.read_bytes(marks).decode().split("\n"), pa.string())
    return mask(pc.is_in(records["id"], ids)) | mask(pc.is_in(records["kept_id"], ids))


def _follow(out: Output, blob: Blob, marks: Blob) -> Marked:
    records = out.store.read([blob], only(RECORDS, "id", "kept_id"))
    return Marked(_group_ids(records.filter(_is_marked(out, records, marks))))


def _drop(out: Output, part: Partition, documents: Partition, marks: Blob, shared: Blob) -> Left:
    records, removals = part.read(out.store, RECORDS), load_removals(out.store, shared)
    is_new = _is_marked(out, records, marks) & ~mask(pc.equal(records["reason"], Reason.REMOVED))
    new, rows = records.filter(is_new), []
    texts = join(new["key"], out.store.pick(documents.blobs, TEXTS, positions(new["key"])))["text"].to_pylist()
    for row, entry, text in zip(new.to_pylist(), _entries(new, removals), texts, strict=True):
        found = None if text is None else shingles(text).astype("<u8").tobytes()
        rows.append(
            (
                row["id"],
                f"listed as {entry}" if entry else A_COPY,
                row["url"],
                row["source_id"],
                row["reason"],
                row["key"],
                found,
            )
        )
    out.table("removed", removed := from_rows(rows, _REMOVED))
    detail = join(records["id"], removed, on="id")["detail"]
    return write_left(
        out, update(records, is_new, dict.fromkeys(_CLEARED) | {"reason": Reason.REMOVED, "detail": detail})
    )
