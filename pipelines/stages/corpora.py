"""Finished corpora as the start of the graph. Their texts and tokens are taken as they are, and their ledgers go on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.ledger import LEDGER, TEXT
from webtext.corpus.manifest import SPLITS, CorpusFile, Manifest
from webtext.corpus.shards import token_type
from webtext.corpus.texts import read_groups
from webtext.curate.condition import passing
from webtext.curate.corpus import read_ledger
from webtext.curate.records import Kind, Reason, hash_key
from webtext.curate.removals import first_of
from webtext.pipelines.cache.blobs import Positions
from webtext.pipelines.cache.exchange import Partition, range_units
from webtext.pipelines.cache.units import Output, Unit
from webtext.pipelines.graph.stage import Stage
from webtext.pipelines.graph.step import Step
from webtext.pipelines.stages.kept import Left, sum_up, write_left
from webtext.pipelines.stages.schemas import DISTINCT, DOCUMENTS, KEY, RECORDS
from webtext.pipelines.stages.tables import is_alive, join, mask, only, position_of, positions, update

RULE = "select.where"
_OF_TEXT = ("key", "text_bytes", "tokens", "language", "metadata", "scores")
# Both by the hash of their id, without the numbers of repeats. `name` is the corpus's number and the id.
_DESCRIBED = pa.schema([("name", pa.string()), ("passes", pa.bool_()), *only(RECORDS, *_OF_TEXT)])
_LISTED = pa.schema([("name", pa.string()), RECORDS.field("order"), *LEDGER])


@dataclass(frozen=True)
class _Shard:
    corpus: int
    split: str
    text: CorpusFile
    tokens: CorpusFile | None
    token_bytes: int


class ReadCorpora(Stage):
    """-> records, documents and distinct, by the hash of their text"""

    name = "corpora"

    def __init__(
        self, corpora: list[tuple[Location, Manifest]], scores: list[str], where: str | None, tokens: bool
    ) -> None:
        super().__init__()
        self._shared = scores, where
        self._shards: list[Unit] = []
        self._ledgers: list[Unit] = []
        first = 0
        for number, (folder, manifest) in enumerate(corpora):
            files = {file.path: file for file in manifest.files_in(folder)}
            for shard in manifest.shards:
                size = token_type(manifest.tokenizer.vocab_size).itemsize
                own = _Shard(
                    number, shard.split, files[shard.text], files[f"{shard.prefix}.bin"] if tokens else None, size
                )
                self._shards.append(Unit((own,), shard.documents))
            ledgers = [file for path, file in sorted(files.items()) if path.startswith("ledger/")]
            for file, rows in ((file, file.rows()) for file in ledgers):
                self._ledgers.append(Unit((file, number, first), rows))
                first += rows

    def steps(self) -> Iterator[Step[Any]]:
        shards, ledgers, tables = self._shards, self._ledgers, ("listed", "described")
        yield Step("texts", "documents", lambda _: shards, _read_shard, self._shared)
        yield Step("ledgers", "records", lambda _: ledgers, _read_ledger, minor=True)
        yield Step("join", "records", partial(range_units, tables=tables), _join, (), tables, finish=sum_up, minor=True)


def _by_id(ids: list[str]) -> Positions:
    return np.array([position_of(hash_key(first_of(name))) for name in ids], np.int64)


def _read_shard(out: Output, shard: _Shard, scores: list[str], where: str | None) -> None:
    offset, tokens_file = 0, shard.tokens and shard.tokens.checked()
    for _, table in read_groups(shard.text.checked(), [*TEXT.names, *scores]):
        passes = passing(where, table, shard.split) if where else np.ones(len(table), bool)
        keys = pa.chunked_array([[hash_key("", text) for text in table["text"].cast(pa.binary()).to_pylist()]], KEY)
        ends = np.cumsum((table["token_count"].to_numpy() + 1) * shard.token_bytes).tolist()
        tokens = [b""] * len(table)
        if tokens_file:
            with tokens_file.open() as opened:
                data, offset = opened.read_at(ends[-1], offset), offset + ends[-1]
            tokens = [data[start : end - shard.token_bytes] for start, end in zip([0, *ends], ends, strict=False)]
        documents = pa.table([keys, table["text"], tokens], schema=DOCUMENTS)
        # Those that fail stay out of dedup's way. The report shows a few.
        for name, wanted in (("documents", passes), ("unselected", ~passes)):
            if wanted.any():
                own = (
                    documents.filter(wanted) if name == "documents" else documents.filter(wanted).drop_columns("tokens")
                )
                blob = out.add(name, out.store.write(own, positions(own["key"])))
                columns = [
                    own["key"],
                    table["id"].filter(wanted),
                    table["source"].filter(wanted),
                    pa.repeat(blob.name, len(own)),
                ]
                out.table("distinct", pa.table(columns, schema=DISTINCT), positions(own["key"]))

        ids = table["id"].to_pylist()
        found = [orjson.dumps(row) for row in table.select(scores).to_pylist()] if scores else pa.nulls(len(table))
        columns = [[f"{shard.corpus} {name}" for name in ids], passes, keys, pc.binary_length(table["text"])]
        columns += [table["token_count"], table["language"], table["metadata"], found]
        out.table("described", pa.table(columns, schema=_DESCRIBED), _by_id(ids))
        out.advance(len(table))


def _read_ledger(out: Output, file: CorpusFile, corpus: int, first: int) -> None:
    rows = pa.concat_tables(read_ledger(file.checked(), LEDGER.names))
    ids = rows["id"].to_pylist()
    columns = [[f"{corpus} {name}" for name in ids], np.arange(len(rows)) + first, *rows.select(LEDGER.names).columns]
    out.table("listed", pa.table(columns, schema=_LISTED), _by_id(ids))


def _join(out: Output, part: Partition, described_part: Partition) -> Left:
    listed = part.read(out.store, _LISTED)
    texts = join(listed["name"], described_part.read(out.store, _DESCRIBED), on="name")
    if (mask(pc.is_in(listed["outcome"], pa.array(SPLITS))) != mask(texts["key"].is_valid())).any():
        raise WebtextError("A corpus's ledger does not fit its documents. Check it with `webtext verify`.")
    columns = {field.name: pa.nulls(len(listed), field.type) for field in RECORDS}
    columns |= {name: listed[name] for name in ("order", *LEDGER.names)} | {name: texts[name] for name in _OF_TEXT}
    own_keys = pa.array(map(hash_key, listed["name"].to_pylist()), KEY)
    columns |= {"kind": pa.repeat(str(Kind.TEXT), len(listed)), "key": pc.coalesce(texts["key"], own_keys)}
    fails = mask(pc.invert(texts["passes"]))
    drop = {"reason": Reason.LOW_QUALITY, "rule": RULE, "detail": f"{RULE}: it does not meet the condition"}
    records = _with_unique_ids(update(pa.table(columns, RECORDS), fails, drop))
    return write_left(out, records, Counter({f"rules\0{RULE}": int(fails.sum())}) + Counter())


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
    return update(records, np.ones(len(records), bool), {"id": pa.array(ids)})
