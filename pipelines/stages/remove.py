"""The second half of a removal: drop the listed records, those that copy a removed text, and all their duplicates."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.curate.dedup.fingerprints import FingerprintIndex, from_ledger
from webtext.curate.dedup.uncut import versions
from webtext.curate.derived import count_duplicates
from webtext.curate.links.secrets import has_secret_query, public_url
from webtext.curate.records import Reason
from webtext.curate.removals import A_COPY, Removals, first_ids
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.delivery import read_for
from webtext.pipelines.engine.exchange import Partition, into_one_file
from webtext.pipelines.engine.kept import Left, sum_up, write_left
from webtext.pipelines.engine.plans import Files, Ranges
from webtext.pipelines.engine.schemas import RECORDS, UNCUT
from webtext.pipelines.engine.shared_removals import load_removals
from webtext.pipelines.engine.stage import Stage, Steps, merging
from webtext.pipelines.engine.state import State, Table, Workspace
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import from_rows, join, mask, only, sort_keys, update, write_by
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages import listed
from webtext.pipelines.stages.listed import FINGERPRINTS, IDS, ORIGINALS, Listed
from webtext.pipelines.stages.texts import TextFile, text_units

_COPIES = only(RECORDS, "key")
_REMOVED = only(RECORDS, "id", "detail", "url", "source_id", "reason")  # with the reason that it had before
_CLEARED = (
    *("outcome", "rule", "duplicate_of", "similarity", "kept_id", "final_url", "http_status"),
    *("scores", "tokens", "fingerprint", "uncut"),
)


@dataclass(frozen=True)
class Marked:
    ids: Blob | None


@dataclass(frozen=True)
class _Removed:
    files: list[Blob] = field(default_factory=list)


class Taken(NamedTuple):
    removals: Removals  # what to add to DIR/removed.parquet
    rows: pa.Table  # of the records that were not removed before


class Remove(Stage):
    """records, the texts, and what FindListed found -> records, removed"""

    name = "remove"

    def __init__(self, removals: Blob, threshold: float, texts: tuple[str, ...] = ("documents",)) -> None:
        """`texts` are the tables in which to look for copies."""
        self._shared, self._texts = (removals, threshold), texts

    def steps(self) -> Steps:
        scan, shared = functools.partial(_scan_units, texts=self._texts), self._shared
        yield Step("find copies", "documents", scan, _scan, shared, writes=("removed copies",))
        plan = Ranges("records", "removed copies", given=["new fingerprints"])
        yield Step("mark", "records", plan, _mark, shared, writes=("marked", "links by match"), minor=True)
        yield replace(merging(["links by match"]), finish=_add_duplicates)
        written = ("removed", "removed duplicates")
        files = Files("records", given=[Marked])
        yield Step("drop", "records", files, _drop, shared[:1], writes=written, finish=_sum_up, minor=True)


def taken(state: State) -> Taken:
    rows = _read_apart(state.space.store, state.get(_Removed).files, _REMOVED)
    removals = Removals.of(
        entries=[state.get(Listed).elsewhere],
        records=[first_ids(rows["id"]), rows["detail"], rows["url"]],
        texts=_read_apart(state.space.store, state.files("new fingerprints"), FINGERPRINTS).columns,
    )
    return Taken(removals, rows)


def _read_apart(store: Blobs, blobs: Sequence[Blob], schema: pa.Schema) -> pa.Table:
    """To join the files' columns would take twice the memory."""
    return pa.concat_tables(
        [schema.empty_table(), *(store.read([blob], schema).select(schema.names) for blob in blobs)]
    )


@functools.lru_cache(maxsize=1)
def removed_texts(space: Workspace, new: Table, shared: Blob, threshold: float) -> FingerprintIndex:
    texts = [load_removals(space.store, shared).texts, _read_apart(space.store, space.files(new), FINGERPRINTS)]
    return FingerprintIndex(pa.concat_tables(texts)["fingerprint"], threshold)


def _scan_units(state: State, texts: tuple[str, ...]) -> Iterable[Unit]:
    known = state.table("uncut"), state.table("originals"), state.table("new fingerprints")
    return (unit for table in texts for unit in text_units(state, table, *known))


def _scan(
    out: Output, file: TextFile, uncut: Table, originals: Table, new: Table, shared: Blob, threshold: float
) -> None:
    index, cuts = removed_texts(out.space, new, shared, threshold), defaultdict(list)
    for row in read_for(out, file.name, uncut, UNCUT).drop_null().to_pylist():
        cuts[row["key"]].append(row["uncut"])
    for texts in file.read(out.store):
        where = sort_keys(texts["key"])
        # A text without words has no fingerprint.
        same = set(out.store.pick(out.space.files(originals), ORIGINALS, where)["key"].to_pylist())
        is_copy = [
            key in same or (bool(index) and any(map(index.has_original_of, versions(text or "", *cuts.get(key, ())))))
            for key, text in zip(texts["key"].to_pylist(), texts["text"].to_pylist(), strict=True)
        ]
        out.table("removed copies", texts.select(["key"]).filter(is_copy), where[is_copy])
        out.advance(len(texts))


def _mark(out: Output, part: Partition, copies: Partition, new: Table, shared: Blob, threshold: float) -> None:
    records, removals = part.read(out.store, RECORDS), load_removals(out.store, shared)
    index = removed_texts(out.space, new, shared, threshold)
    is_marked = mask(pc.is_in(records["key"], copies.read(out.store, _COPIES)["key"].combine_chunks()))
    is_marked |= np.array([removals.detail_of(name) is not None for name in records["id"].to_pylist()], bool)
    is_marked |= np.array(
        [bool(stored) and index.has_match_of(from_ledger(stored)) for stored in records["fingerprint"].to_pylist()],
        bool,
    )
    out.table("marked", pa.table([first_ids(records["id"].filter(is_marked))], schema=IDS))
    write_by(out, "links by match", listed.links_of(records), "names")


def _add_duplicates(state: State, _: object) -> None:
    """Take in the duplicates of what is marked, then theirs, until there are no more."""
    store = state.space.store
    marked = store.read(state.files("marked"), IDS)["id"].combine_chunks()
    ids = newest = pa.concat_arrays([marked, listed.read_ids(store, state.get(Listed).ids)]).unique()
    while len(newest := listed.without(listed.links_from(state, "links by match", "names", newest)["id"], ids)):
        ids = pa.concat_arrays([ids, newest])
    state.put(Marked(listed.share_ids(state, ids)))


def _drop(out: Output, blob: Blob, marked: Marked, shared: Blob) -> Left:
    removed_texts.cache_clear()  # it can be hundreds of megabytes, and has done its work
    records, removals = out.store.read([blob], RECORDS), load_removals(out.store, shared)
    is_new = listed.has_id(out.store, records, marked.ids)
    # Of the links that were not requested, only those need remembering whose line is not remembered.
    for row in np.flatnonzero(is_new & mask(pc.equal(records["reason"], Reason.REMOVED))).tolist():
        name, source_id, url = (records[column][row].as_py() for column in ("id", "source_id", "url"))
        line_is_forgotten = removals.is_given(source_id or "") or has_secret_query(url or "")
        is_new[row] = line_is_forgotten and not removals.detail_of(name)
    rows = []
    for row in records.filter(is_new).select([*_REMOVED.names, "final_url"]).to_pylist():
        entry = removals.entry_for(row["id"], row["source_id"], row["url"], row["final_url"])
        detail = removals.detail_of(row["id"]) or (removals.listed_as(entry) if entry else A_COPY)
        rows.append((row["id"], detail, row["url"] and public_url(row["url"]), row["source_id"], row["reason"]))
    out.table("removed", removed := from_rows(rows, _REMOVED))
    out.table("removed duplicates", count_duplicates(records.filter(is_new)))
    drop = {"reason": Reason.REMOVED, "detail": join(records["id"], removed, on="id")["detail"]}
    return write_left(out, update(records, is_new, dict.fromkeys(_CLEARED) | drop))


def _sum_up(state: State, values: list[Left]) -> None:
    sum_up(state, values)
    into_one_file(state, "removed duplicates")
    state.put(_Removed([*state.get(_Removed).files, *state.files("removed")]))
