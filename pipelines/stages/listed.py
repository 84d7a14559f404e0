"""The first half of a removal: find the records that a list names, and take the fingerprints of their texts.

Copies are found by these fingerprints alone. Those of the copies do not count, or each run would remove a little more.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.errors import UsageError
from webtext.core.inert import one_line
from webtext.curate.dedup.fingerprints import Fingerprint, from_ledger
from webtext.curate.dedup.uncut import versions
from webtext.curate.links.secrets import has_secret_query, public_url
from webtext.curate.records import Reason
from webtext.curate.removals import Removals, first_ids, first_of
from webtext.curate.sources.overview import some_of
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.exchange import file_units, into_one_file
from webtext.pipelines.engine.plans import Files
from webtext.pipelines.engine.schemas import RECORDS
from webtext.pipelines.engine.shared_removals import load_removals
from webtext.pipelines.engine.stage import Stage, Steps, merging
from webtext.pipelines.engine.state import State, Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.tables import Mask, from_rows, join, mask, only, sort_keys, write_by
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages.texts import TextFile, text_units

# "links by id": a duplicate, and the record that it names. Here an id is without the number of a repeat.
LINKS = pa.schema({"id": pa.string(), "names": pa.string(), "has_text": pa.bool_()})
IDS = pa.schema({"id": pa.string()})  # "listed ids"
ORIGINALS = only(RECORDS, "key", "uncut")  # "originals": the texts of listed records, by their hash
FINGERPRINTS = pa.schema({"fingerprint": pa.binary()})  # "new fingerprints": of the listed texts
_LINES = pa.schema({"line": pa.string()})  # "used lines"
_AFTER_FILTERS = (Reason.DUPLICATE, Reason.COPY_OF_DROPPED)
_LONGEST_NOTICE = 100  # 5-grams. A short page that a filter dropped is often no more than a notice on cookies.
_NAMING = ("duplicate_of", "kept_id")


@dataclass(frozen=True)
class Listed:
    ids: Blob | None = None  # the listed records, and those that they are duplicates of
    originals: Blob | None = None  # those of them whose text stands for a listed record
    elsewhere: list[str] = field(default_factory=list)  # originals that may be in an earlier corpus


class _Namesake(NamedTuple):
    """A record that a line names in a way that can also fit others."""

    line: str
    id: str  # of the document that was kept for it
    input: str
    key: bytes
    was_removed: bool


class FindListed(Stage):
    """records, the texts -> originals, and their fingerprints"""

    name = "remove"

    def __init__(self, removals: Blob) -> None:
        self._removals = removals

    def steps(self) -> Steps:
        shared = (self._removals,)
        yield Step("find listed", "records", Files("records"), _find, shared, finish=_refuse_ambiguous, minor=True)
        yield replace(merging(["links by id"]), finish=_trace)
        yield Step("find originals", "records", _original_units, _find_originals, finish=_gather, minor=True)
        yield Step("take fingerprints", "documents", _fingerprint_units, _take_fingerprints, minor=True)
        yield _join_fingerprints


def unused_lines(state: State, removals: Removals) -> list[str]:
    used = state.space.store.read(state.files("used lines"), _LINES)["line"].combine_chunks()
    unused = removals.given["value"].filter(pc.invert(pc.is_in(removals.given["value"], used))).to_pylist()
    public = pa.array(map(public_url, unused), pa.string())  # a link is remembered without its password
    return sorted(itertools.compress(unused, ~mask(pc.is_in(public, used))))


def share_ids(state: State, ids: pa.Array) -> Blob | None:
    """The ids can be many, so the units share one file of them."""
    if not len(ids):
        return None
    state.keep([blob := state.space.store.write(pa.table([ids.sort()], schema=IDS))])
    return blob


def read_ids(store: Blobs, ids: Blob | None) -> pa.Array:
    return store.read([ids] if ids else [], IDS)["id"].combine_chunks()


def links_from(state: State, table: str, column: str, ids: pa.Array) -> pa.Table:
    """Return the links that have one of these ids in the column by which this table is sorted."""
    links = state.space.store.pick(state.files(table), LINKS, sort_keys(ids))
    return links.filter(pc.is_in(links[column], ids))


def without(ids: pa.ChunkedArray, known: pa.Array) -> pa.Array:
    return ids.filter(pc.invert(pc.is_in(ids, known))).unique()


def has_id(store: Blobs, records: pa.Table, ids: Blob | None) -> Mask:
    return mask(pc.is_in(first_ids(records["id"]), read_ids(store, ids)))


def links_of(records: pa.Table) -> pa.Table:
    """An earlier release could name one record as the match, and another as the one that was kept."""
    ids = first_ids(records["id"])
    has_text = pc.or_(records["fingerprint"].is_valid(), records["text_bytes"].is_valid())
    match, kept = (pa.table([ids, first_ids(records[name]), has_text], schema=LINKS) for name in _NAMING)
    return pa.concat_tables([match.drop_null(), kept.filter(pc.not_equal(kept["names"], match["names"]))])


def _find(out: Output, blob: Blob, shared: Blob) -> list[_Namesake]:
    records, removals = out.store.read([blob], RECORDS), load_removals(out.store, shared)
    ids, lines, namesakes = [], set[str](), []
    for row in records.select(["id", "source_id", "url", "final_url", "input", "key", "kept_id"]).to_pylist():
        if not (entries := set(removals.entries_for(row["id"], row["source_id"], row["url"], row["final_url"]))):
            continue
        ids.append(first_of(row["id"]))
        lines |= entries
        # An input's own id can stand for several documents, and so can a link once its secret is gone.
        doubtful = set(filter(has_secret_query, entries))
        if row["source_id"] in entries and row["source_id"] not in removals.entries_for("", None, row["url"]):
            doubtful.add(row["source_id"])
        for line in sorted(doubtful):
            document, was_removed = first_of(row["kept_id"] or row["id"]), bool(removals.detail_of(row["id"]))
            namesakes.append(_Namesake(line, document, row["input"] or "", row["key"], was_removed))
    out.table("listed ids", pa.table([ids], schema=IDS))
    out.table("used lines", pa.table([sorted(lines)], schema=_LINES))
    write_by(out, "links by id", links_of(records), "id")
    return namesakes


def _refuse_ambiguous(_: State, namesakes: list[list[_Namesake]]) -> None:
    by_line = defaultdict(list)
    for record in itertools.chain.from_iterable(namesakes):
        by_line[record.line].append(record)
    for line, records in sorted(by_line.items()):
        differ = len({record.id for record in records}) > 1 and len({record.key for record in records}) > 1
        if differ and not all(record.was_removed for record in records):
            choices = some_of(sorted({f"{record.id} in {record.input}" for record in records}))
            cause = one_line(f"The line {line} is ambiguous: it fits different documents, {choices}")
            raise UsageError(f"{cause}. Nothing was removed. List those that must go by these ids.")


def _trace(state: State, _: object) -> None:
    """Follow each listed duplicate to the document that was kept, however many merges lie between them."""
    ids = originals = newest = state.space.store.read(state.files("listed ids"), IDS)["id"].unique()
    elsewhere = set[str]()
    while len(newest) and len(links := links_from(state, "links by id", "id", newest)):
        stand_ins = links["names"].filter(mask(pc.is_in(links["id"], originals)) & ~mask(links["has_text"]))
        elsewhere.update(stand_ins.to_pylist())
        new_ids, new_originals = without(links["names"], ids), without(stand_ins, originals)
        ids, originals = pa.concat_arrays([ids, new_ids]), pa.concat_arrays([originals, new_originals])
        newest = pa.concat_arrays([new_ids, new_originals])
    state.put(Listed(share_ids(state, ids), share_ids(state, originals), sorted(elsewhere)))


def _original_units(state: State) -> Iterable[Unit]:
    originals = state.get(Listed).originals
    return file_units(state, "records", originals) if originals else []


def _find_originals(out: Output, blob: Blob, ids: Blob) -> None:
    records = out.store.read([blob], only(RECORDS, "id", "key", "reason", "uncut", "text_bytes", "fingerprint"))
    records = records.filter(has_id(out.store, records, ids))
    known = []
    for row in records.select(["reason", "fingerprint"]).drop_null().to_pylist():
        fingerprint = from_ledger(row["fingerprint"])
        is_notice = row["reason"] not in _AFTER_FILTERS and fingerprint.size < _LONGEST_NOTICE
        known.append((fingerprint._replace(is_notice=is_notice).to_bytes(),))
    out.table("listed fingerprints", from_rows(known, FINGERPRINTS))
    write_by(out, "originals", records.filter(records["text_bytes"].is_valid()).select(ORIGINALS.names))


def _gather(state: State, _: object) -> None:
    into_one_file(state, "originals")


def _join_fingerprints(state: State) -> None:
    state.concatenate("new fingerprints", "listed fingerprints", "original fingerprints")


def _fingerprint_units(state: State) -> Iterable[Unit]:
    originals = state.table("originals")
    return text_units(state, "documents", originals) if originals.rows else []


def _take_fingerprints(out: Output, file: TextFile, originals: Table) -> None:
    for texts in file.read(out.store):
        wanted = out.store.pick(out.space.files(originals), ORIGINALS, sort_keys(texts["key"]))
        pairs = zip(join(wanted["key"], texts)["text"].to_pylist(), wanted["uncut"].to_pylist(), strict=True)
        fingerprints = [Fingerprint.of(version) for text, uncut in pairs for version in versions(text or "", uncut)]
        out.table("original fingerprints", from_rows([(each.to_bytes(),) for each in fingerprints], FINGERPRINTS))
        out.advance(len(texts))
