"""Split and tokenize: write each kept document to its split, as text and tokens, in the order of their hashes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from webtext.corpus.manifest import ShardInfo, TokenizerInfo
from webtext.corpus.shards import index_bytes, token_type
from webtext.corpus.split import choose_split
from webtext.corpus.texts import GROUP_BYTES, TextFileFormat, text_schema, text_writer, titles_and_dates
from webtext.curate.derived import sites_of
from webtext.curate.settings import CurationSettings, OutputSettings, SplitSettings
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT, Partition, partitions
from webtext.pipelines.engine.schemas import COPIES, DOCUMENTS, RECORDS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Columns, Kept, Shards, SharedTokenizer
from webtext.pipelines.engine.tables import find_rows, is_alive, join, update, write_records
from webtext.pipelines.engine.units import Output, Unit

_READ = ("records", "documents", "copies")


@dataclass(frozen=True)
class Layout:
    """What a shard's files hold."""

    tokenizer: TokenizerInfo
    format: TextFileFormat
    has_tokens: bool
    columns: Columns

    @property
    def schema(self) -> pa.Schema:
        return text_schema(self.columns.scores, self.columns.derived)


class WrittenShard(NamedTuple):
    split: str
    source: str
    documents: int
    tokens: int
    files: dict[str, Blob]  # by their suffix, the text's first


class WriteShards(Stage):
    """records, documents, copies -> records with their outcome, and the files of both splits"""

    name = "split"

    def __init__(self, settings: CurationSettings) -> None:
        self._settings = settings

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.get(Kept).documents > 0

    def steps(self) -> Steps:
        plan, shared = partial(_plan, output=self._settings.output), (self._settings.split,)
        yield Step("shards", "documents", plan, _write, shared, _READ, finish=_name, cache="checked")


def _plan(state: State, output: OutputSettings) -> Iterator[Unit]:
    kept, tokenizer = state.get(Kept), state.get(SharedTokenizer).info
    layout = Layout(tokenizer, output.format, output.tokens, state.get(Columns))
    count = max(math.ceil(kept.text_bytes / output.shard_bytes), 1)
    groups = math.ceil(
        max((kept.text_bytes + kept.metadata_bytes) / GROUP_BYTES, state.table("records").rows / ROWS_PER_UNIT) / count
    )
    for parts in zip(*(partitions(state.space, state.table(table), count) for table in _READ), strict=True):
        yield Unit((*parts, groups, layout), parts[0].share(kept.documents))


def _name(state: State, values: list[list[WrittenShard]]) -> None:
    state.put(name_shards(shard for shards in values for shard in shards))


def name_shards(shards: Iterable[WrittenShard]) -> Shards:
    infos, files, numbers = [], dict[str, Blob](), Counter[str]()
    for shard in shards:
        name = f"{shard.split}-{numbers[shard.split]:05}"
        numbers[shard.split] += 1
        paths = {
            suffix: f"{'tokens' if suffix in ('bin', 'idx') else shard.split}/{name}.{suffix}" for suffix in shard.files
        }
        text, prefix = next(iter(paths.values())), paths.get("bin", "").removesuffix(".bin")
        infos.append(ShardInfo(shard.split, shard.source, text, prefix, shard.documents, shard.tokens))
        files |= {paths[suffix]: blob for suffix, blob in shard.files.items()}
    return Shards(sorted(infos, key=lambda info: info.text), files)


def _write(
    out: Output,
    part: Partition,
    documents: Partition,
    copies: Partition,
    groups: int,
    layout: Layout,
    settings: SplitSettings,
) -> list[WrittenShard]:
    """The documents wait in one file, so that a corpus of many sources needs no more open files than one of few."""
    places: dict[tuple[str, str], list[int]] = defaultdict(list)  # the batches of each split and source
    with out.store.drafts.draft() as spill:
        with pa.ipc.new_file(spill, layout.schema.append(DOCUMENTS.field("tokens"))) as writer:
            for group in part.split(groups):
                kept = _split(out, group, settings)
                texts = find_rows(out.store, documents.blobs, DOCUMENTS, kept["key"])
                rows = text_rows(kept, texts, group.of(copies.blobs).read(out.store, COPIES), layout.columns.scores)
                rows = _with_tokens(rows, texts["tokens"], layout.tokenizer)
                members: dict[tuple[str, str], list[int]] = defaultdict(list)
                for row, place in enumerate(zip(kept["outcome"].to_pylist(), kept["source"].to_pylist(), strict=True)):
                    members[place].append(row)
                for place, numbers in members.items():
                    places[place].append(writer.stats.num_record_batches)
                    writer.write(rows.take(numbers).combine_chunks())
                out.advance(len(kept))
        reader = pa.ipc.open_file(spill)
        shards = [
            write_shard(out.store, *place, map(reader.get_batch, places[place]), layout) for place in sorted(places)
        ]
    for blob in (blob for shard in shards for blob in shard.files.values()):
        out.add("published", blob)
    return shards


def _split(out: Output, part: Partition, settings: SplitSettings) -> pa.Table:
    """Give each kept record its side, unless it comes from a corpus with one, and return those."""
    records = part.read(out.store, RECORDS).sort_by([(name, "ascending") for name in ("key", "order", "id")])
    keys, alive = records["key"].to_pylist(), is_alive(records)
    splits = [
        choose_split(key, settings.validation, settings.seed) if lives else None
        for key, lives in zip(keys, alive, strict=True)
    ]
    records = update(records, alive, {"outcome": pc.coalesce(records["outcome"], pa.array(splits, pa.string()))})
    write_records(out, records)
    return records.filter(alive)


def text_rows(kept: pa.Table, texts: pa.Table, copies: pa.Table, score_names: list[str]) -> pa.Table:
    """Return the records as a shard has them. `texts` has a row for each."""
    scores = [orjson.loads(row or "{}") for row in kept["scores"].to_pylist()] if score_names else []
    columns = {name: kept[name] for name in ("id", "source", "source_id", "url", "language", "metadata")}
    columns |= titles_and_dates(kept["metadata"].to_pylist()) | {"text": texts["text"], "token_count": kept["tokens"]}
    columns |= {"domain": sites_of(kept), "copies": pc.fill_null(join(kept["key"], copies)["copies"], 1)}
    columns |= {name: [row.get(name) for row in scores] for name in score_names}
    return pa.table(columns, text_schema(score_names))


def _with_tokens(rows: pa.Table, tokens: pa.ChunkedArray, tokenizer: TokenizerInfo) -> pa.Table:
    """A trained tokenizer has other counts than the records. Documents from a corpus can come without their tokens."""
    counts = pc.binary_length(tokens).to_numpy() // token_type(tokenizer.vocab_size).itemsize
    return update(rows, counts > 0, {"token_count": counts}).append_column("tokens", tokens)


def write_shard(
    store: Blobs, split: str, source: str, groups: Iterable[pa.RecordBatch], layout: Layout
) -> WrittenShard:
    dtype, schema, counts = token_type(layout.tokenizer.vocab_size), layout.schema, []
    end_of_text = np.array([layout.tokenizer.end_of_text], dtype).tobytes()
    with store.drafts.draft() as text, store.drafts.draft() as tokens:
        with text_writer(text, schema, layout.format) as write:
            for group in groups:
                write(group.select(schema.names))
                if layout.has_tokens:
                    tokens.writelines(document + end_of_text for document in group["tokens"].to_pylist())
                counts.append(np.array(group["token_count"]) + 1)
        lengths, files = np.concatenate(counts), {str(layout.format): store.commit(text)}
        if layout.has_tokens:
            files |= {"bin": store.commit(tokens), "idx": store.write_bytes(index_bytes(lengths, dtype))}
    return WrittenShard(split, source, len(lengths), int(lengths.sum()), files)
