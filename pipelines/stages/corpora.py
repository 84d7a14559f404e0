"""Finished corpora as the start of the graph. Their texts and tokens are taken as they are, and their ledgers go on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.ledger import EARLIER, LEDGER
from webtext.corpus.manifest import SPLITS, CorpusFile, Manifest
from webtext.corpus.shards import token_type
from webtext.corpus.texts import read_groups, text_schema
from webtext.curate.condition import passing
from webtext.curate.corpus import read_ledger
from webtext.curate.dedup.fingerprints import for_ledger
from webtext.curate.dedup.shingles import shingles
from webtext.curate.dedup.uncut import restored
from webtext.curate.derived import FromLedger
from webtext.curate.records import Kind, Reason, hash_key
from webtext.curate.removals import first_ids
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.delivery import REQUESTS, ask, delivering, read_for, write_for
from webtext.pipelines.engine.exchange import Partition, file_units
from webtext.pipelines.engine.kept import Left, sum_up, write_left
from webtext.pipelines.engine.plans import Ranges
from webtext.pipelines.engine.schemas import DOCUMENTS, KEY, RECORDS, UNCUT
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State, Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Columns, InPlace
from webtext.pipelines.engine.tables import (
    EVERY_ROW,
    is_alive,
    join,
    mask,
    only,
    sort_keys,
    update,
    write_by,
    write_records,
)
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages.added_scores import read_scores, score_files
from webtext.pipelines.stages.texts import keys_of, tokens_of

RULE = "select.where"
_OF_TEXT = ("key", "text_bytes", "tokens", "language", "metadata", "scores")
# Both by the hash of their id, without the numbers of repeats. `name` is the corpus's number and the id.
_DESCRIBED = pa.schema([("name", pa.string()), ("passes", pa.bool_()), *only(RECORDS, *_OF_TEXT, "fingerprint")])
_LISTED = pa.schema([("name", pa.string()), RECORDS.field("order"), *LEDGER])
_CUTS = only(_LISTED, "name", "uncut")  # by the hash of the name, as is the next
_RENAMED = pa.schema({"name": pa.string(), "id": pa.string()})


@dataclass(frozen=True)
class _Shard:
    corpus: int
    split: str
    text: CorpusFile
    tokens: CorpusFile | None
    token_bytes: int
    source: str  # as it is called from now on
    scores: list[str]
    lacking: list[str]  # the derived columns that the condition may need from the ledger
    ledger: tuple[CorpusFile, ...]  # if there are any

    @property
    def name(self) -> str:
        return f"{self.corpus} {self.text.path}"


class ReadCorpora(Stage):
    """-> records, documents, distinct and uncut. With InPlace, there are no documents."""

    name = "corpora"

    def __init__(
        self,
        corpora: list[tuple[Location, Manifest]],
        where: str | None,
        tokens: bool,
        names: Mapping[Location, str],
        added: Sequence[str] = (),
    ) -> None:
        """`names` are the sources that whole corpora become, and `added` the scores that ScoreCorpora has made."""
        self._where, self._added = where, added
        self._shards: list[Unit] = []
        self._ledgers: list[Unit] = []
        self._starts: list[int] = []  # the `order` of each corpus's first record
        first = 0
        for number, (folder, manifest) in enumerate(corpora):
            files = {file.path: file for file in manifest.files_in(folder)}
            ledgers = tuple(file for path, file in sorted(files.items()) if path.startswith("ledger/"))
            lacking = [name for name in manifest.lacking if name in (where or "").lower()]
            for shard in manifest.shards:
                stored = _Shard(
                    number,
                    shard.split,
                    files[shard.text],
                    files[f"{shard.prefix}.bin"] if tokens else None,
                    token_type(manifest.tokenizer.vocab_size).itemsize,
                    names.get(folder, shard.source),
                    manifest.scores,
                    lacking,
                    ledgers if lacking else (),
                )
                self._shards.append(Unit((stored,), shard.documents))
            self._starts.append(first)
            for file, rows in ((file, file.rows()) for file in ledgers):
                self._ledgers.append(Unit((file, number, first, names.get(folder)), rows))
                first += rows

    def steps(self) -> Steps:
        ledgers = self._ledgers
        yield Step("ledgers", "records", lambda _: ledgers, _read_ledger, minor=True)
        plan = partial(_id_units, shards=self._shards)
        yield Step("list ids", "documents", plan, _ask_for_cuts, writes=(REQUESTS,), minor=True)
        yield delivering("ledger cuts", into="cuts by shard", by="name")
        plan = partial(_shard_units, shards=self._shards, added=self._added)
        yield Step("texts", "documents", plan, _read_shard, (self._where,), exchanges=("cuts by shard",))
        yield Step("join", "records", Ranges("listed", "described"), _join, finish=sum_up, minor=True)
        if len(self._starts) > 1:
            shared, read = (self._starts,), ("new ids",)
            yield Step("list matches", "records", _match_units, _ask_for_ids, shared, writes=(REQUESTS,), minor=True)
            yield delivering("renamed", into="new ids", by="name")
            yield Step("follow new ids", "records", _renaming_units, _follow_new_ids, shared, read, minor=True)


def _id_units(state: State, shards: list[Unit]) -> Iterable[Unit]:
    return shards if state.table("ledger cuts").rows else []


def _shard_units(state: State, shards: list[Unit], added: Sequence[str]) -> Iterable[Unit]:
    known = state.table("cuts by shard"), state.has(InPlace), state.get(Columns).scores
    files = {name: score_files(state, name) for name in added}
    for (shard,), documents, *_ in shards:
        yield Unit((shard, *known, {name: files[name][shard.text.sha256] for name in added}), documents)


def _match_units(state: State) -> Iterable[Unit]:
    return file_units(state, "records") if state.table("renamed").rows else []


def _renaming_units(state: State) -> Iterable[Unit]:
    return file_units(state, "records", state.table("new ids")) if state.table("new ids").rows else []


def _names(corpus: Any, ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(pc.cast(corpus, pa.string()), ids, " ")


def _read_ledger(out: Output, file: CorpusFile, corpus: int, first: int, source: str | None) -> None:
    rows = pa.concat_tables(read_ledger(file.checked(), LEDGER.names))
    if source is not None:
        rows = update(rows, EVERY_ROW, {"source": source})
    columns = [_names(corpus, rows["id"]), np.arange(len(rows)) + first, *rows.select(LEDGER.names).columns]
    listed = pa.table(columns, schema=_LISTED)
    out.table("listed", listed, sort_keys(first_ids(rows["id"])))
    write_by(out, "ledger cuts", listed.select(_CUTS.names).drop_null(), "name")


def _ask_for_cuts(out: Output, shard: _Shard) -> None:
    ids = pa.concat_tables(table for _, table in read_groups(shard.text.checked(), ["id"]))["id"]
    ask(out, shard.name, _names(shard.corpus, ids))


@lru_cache(maxsize=1)
def _from_ledger(files: tuple[CorpusFile, ...]) -> FromLedger:
    return FromLedger(rows for file in files for rows in read_ledger(file.location, FromLedger.COLUMNS))


def _groups(shard: _Shard, scores: list[str]) -> Iterator[pa.Table]:
    """Yield the rows with all columns of the new corpus. A score that this one lacks is null."""
    schema = text_schema(scores)
    stored = [name for name in schema.names if name in shard.scores or name not in scores]
    for _, table in read_groups(shard.text.checked(), stored, scores=shard.scores):
        if lacking := [name for name in shard.lacking if name in stored]:
            table = _from_ledger(shard.ledger).fill(table, lacking)
        table = pa.concat_tables([schema.empty_table(), table], promote_options="default")
        yield update(table, EVERY_ROW, {"source": shard.source})


def _read_shard(
    out: Output,
    shard: _Shard,
    cuts: Table,
    is_in_place: bool,
    scores: list[str],
    added: dict[str, tuple[Blob, ...]],
    where: str | None,
) -> None:
    cuts_by_name, first_row = read_for(out, shard.name, cuts, _CUTS), 0
    new_scores = {name: read_scores(out.store, files) for name, files in added.items()}
    for group, (table, tokens) in enumerate(tokens_of(_groups(shard, scores), shard.tokens, shard.token_bytes)):
        table = update(table, EVERY_ROW, {name: new.slice(first_row, len(table)) for name, new in new_scores.items()})
        first_row += len(table)
        keys, names = keys_of(table["text"]), _names(shard.corpus, table["id"])
        passes = passing(where, table, shard.split) if where else np.ones(len(table), bool)
        uncut = join(names, cuts_by_name, on="name")["uncut"]

        # A document that fails leaves its fingerprint. Its text reaches neither the cache nor the report.
        fingerprints: list[str | None] = [None] * len(table)
        for row in np.flatnonzero(~passes).tolist():
            fingerprints[row] = for_ledger(restored(shingles(table["text"][row].as_py()), uncut[row].as_py()))
        if len(documents := pa.table([keys, table["text"], tokens], schema=DOCUMENTS).filter(passes)):
            places = sort_keys(documents["key"])
            if is_in_place:
                file, holder = shard.text.path, f"{shard.text.path} {group}"
            else:
                file = holder = out.add("documents", out.store.write(documents, places)).name
            out.table("distinct", pa.table({"blob": pa.repeat(holder, len(documents))}), places)
            if cuts.rows:  # two corpora can give the same file, so a text that was never cut needs a row too
                write_for(out, file, "uncut", pa.table([keys, uncut], schema=UNCUT).filter(passes))

        packed_scores = (
            [orjson.dumps(row) for row in table.select(scores).to_pylist()] if scores else pa.nulls(len(table))
        )
        columns = [names, passes, keys, pc.binary_length(table["text"]), table["token_count"], table["language"]]
        columns += [
            pa.nulls(len(table)) if is_in_place else pc.if_else(passes, table["metadata"], None),
            packed_scores,
            fingerprints,
        ]
        out.table("described", pa.table(columns, schema=_DESCRIBED), sort_keys(first_ids(table["id"])))
        out.advance(len(table))


def _join(out: Output, part: Partition, described_part: Partition) -> Left:
    listed = part.read(out.store, _LISTED)
    texts = join(listed["name"], described_part.read(out.store, _DESCRIBED), on="name")
    if (mask(pc.is_in(listed["outcome"], pa.array(SPLITS))) != mask(texts["key"].is_valid())).any():
        raise WebtextError("A corpus's ledger does not fit its documents. Check it with `webtext verify`.")
    columns = {field.name: pa.nulls(len(listed), field.type) for field in RECORDS}
    columns |= {name: listed[name] for name in ("order", *LEDGER.names)} | {name: texts[name] for name in _OF_TEXT}
    name_hashes = pa.array(map(hash_key, listed["name"].to_pylist()), KEY)
    columns |= {"kind": pa.repeat(str(Kind.TEXT), len(listed)), "key": pc.coalesce(texts["key"], name_hashes)}
    fails = mask(pc.invert(texts["passes"]))
    drop = {"reason": Reason.LOW_QUALITY, "rule": RULE, "detail": f"{RULE}: it does not meet the condition"}
    without_text = {"fingerprint": texts["fingerprint"], "uncut": None, "text_bytes": None}
    records = _with_unique_ids(update(pa.table(columns, RECORDS), fails, drop | without_text))
    new_ids = pa.table([listed["name"], records["id"]], schema=_RENAMED)
    write_by(out, "renamed", new_ids.filter(pc.not_equal(listed["id"], records["id"])), "name")
    return write_left(out, records, {"rules": {RULE: int(fails.sum())}} if fails.any() else {})


def _with_unique_ids(records: pa.Table) -> pa.Table:
    """Two corpora can have the same record. One that stays keeps the id, and the others get a number after it."""
    if pc.count_distinct(records["id"]).as_py() == len(records):
        return records
    ids = records["id"].to_pylist()
    taken, seen = set(ids), set()
    for row in np.lexsort((records["order"].to_numpy(), ~is_alive(records))):
        if (name := ids[row]) in seen:
            ids[row] = next(free for n in range(1, len(ids) + 1) if (free := f"{name}-{n}") not in taken)
            taken.add(ids[row])
        seen.add(name)
    return update(records, EVERY_ROW, {"id": pa.array(ids)})


def _named_matches(records: pa.Table, starts: list[int]) -> dict[str, pa.ChunkedArray]:
    """A duplicate goes on naming the record of its own corpus: one link can have led to two texts."""
    corpus = pa.array(np.searchsorted(starts, records["order"].to_numpy(), "right") - 1)
    return {column: _names(corpus, records[column]) for column in ("duplicate_of", "kept_id")}


def _ask_for_ids(out: Output, blob: Blob, starts: list[int]) -> None:
    records = out.store.read([blob], only(RECORDS, "order", "duplicate_of", "kept_id"))
    matches = _named_matches(records, starts).values()
    ask(out, blob.name, pa.chunked_array([names.combine_chunks() for names in matches]))


def _follow_new_ids(out: Output, blob: Blob, new_ids: Table, starts: list[int]) -> None:
    records, renamed = out.store.read([blob], RECORDS), read_for(out, blob.name, new_ids, _RENAMED)
    for column, names in _named_matches(records, starts).items():
        ids = join(names, renamed, on="name")["id"]
        records = update(records, mask(ids.is_valid()) & ~mask(pc.equal(records["rule"], EARLIER)), {column: ids})
    write_records(out, records)
