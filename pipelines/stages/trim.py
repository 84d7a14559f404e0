"""Writes the shards of a corpus without its removed documents. One that has lost none is linked, and not copied."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webtext.corpus.manifest import CorpusFile, ShardInfo
from webtext.corpus.repeats import original_ids
from webtext.corpus.shards import token_type
from webtext.corpus.texts import read_groups
from webtext.curate.derived import DUPLICATES, sum_duplicates
from webtext.curate.removals import first_ids
from webtext.pipelines.engine.blobs import Blob
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State, Table
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Columns, InPlace, Kept, SharedTokenizer
from webtext.pipelines.engine.tables import join, mask, update
from webtext.pipelines.engine.units import Output, Unit
from webtext.pipelines.stages.listed import read_ids
from webtext.pipelines.stages.remove import Marked
from webtext.pipelines.stages.shards import Layout, WrittenShard, name_shards, write_shard
from webtext.pipelines.stages.texts import tokens_of


class TrimShards(Stage):
    """the shards of the corpus, and what Remove marked -> the files of both splits"""

    name = "split"

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.get(Kept).documents > 0

    def steps(self) -> Steps:
        yield Step("shards", "documents", _plan, _trim, finish=_name, cache="off")


def _plan(state: State) -> Iterator[Unit]:
    corpus, tokenizer, columns = state.get(InPlace), state.get(SharedTokenizer).info, state.get(Columns)
    for shard in corpus.shards:
        paths = [shard.text, *([f"{shard.prefix}.bin", f"{shard.prefix}.idx"] if shard.prefix else [])]
        files = {path.rpartition(".")[2]: corpus.files[path] for path in paths}
        layout = Layout(tokenizer, "jsonl" if "jsonl" in files else "parquet", bool(shard.prefix), columns)
        yield Unit((shard, files, layout, state.get(Marked).ids, state.table("removed duplicates")), shard.documents)


def _name(state: State, shards: list[WrittenShard | None]) -> None:
    written = name_shards(filter(None, shards))
    unchanged = {file.sha256: file.location for file in state.get(InPlace).files.values()}
    in_place = {blob.name: unchanged[blob.name] for blob in written.files.values() if blob.name in unchanged}
    state.put(replace(written, in_place=in_place))


def _trim(
    out: Output, shard: ShardInfo, files: dict[str, CorpusFile], layout: Layout, marked: Blob | None, duplicates: Table
) -> WrittenShard | None:
    text, ids = files[layout.format].location, read_ids(out.store, marked)
    gone = out.store.read(out.space.files(duplicates) if "copies" in layout.columns.derived else (), DUPLICATES)
    gone, stays, lost = sum_duplicates(gone), [], []
    for _, group in read_groups(text, ["id"]):
        stays.append(~mask(pc.is_in(first_ids(group["id"]), ids)))
        # A duplicate can go without the document that it names.
        lost.append(pc.fill_null(join(original_ids(group["id"]), gone, on="kept_id")["duplicates"], 0).to_numpy())
    if not np.concatenate(stays).any():
        return None
    if np.concatenate(stays).all() and not np.concatenate(lost).any():
        entries = {suffix: (file.sha256, file.location.stat()) for suffix, file in files.items()}
        blobs = {suffix: Blob(name, entry.size if entry else 0) for suffix, (name, entry) in entries.items()}
        return WrittenShard(shard.split, shard.source, shard.documents, shard.tokens, blobs)

    def groups() -> Iterator[pa.RecordBatch]:
        tables = (table for _, table in read_groups(text, layout.schema.names, scores=layout.columns.scores))
        token_bytes = token_type(layout.tokenizer.vocab_size).itemsize
        with_tokens = tokens_of(tables, files.get("bin"), token_bytes)
        for (table, tokens), rows, fewer in zip(with_tokens, stays, lost, strict=True):
            whole = table.append_column("tokens", pa.array(tokens, pa.binary()))
            if fewer.any():
                whole = update(whole, fewer > 0, {"copies": pc.subtract(whole["copies"], fewer)})
            yield from whole.filter(rows).combine_chunks().to_batches()

    return write_shard(out.store, shard.split, shard.source, groups(), layout)
