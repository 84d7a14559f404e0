"""All texts of a run, file by file: from the cache, or from the shards of a corpus that is changed in its place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from webtext.corpus.manifest import CorpusFile
from webtext.corpus.texts import read_groups
from webtext.curate.records import hash_key
from webtext.pipelines.engine.blobs import Blob, Blobs
from webtext.pipelines.engine.schemas import KEY, TEXTS
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.summaries import InPlace
from webtext.pipelines.engine.units import Unit


@dataclass(frozen=True)
class TextFile:
    blob: Blob | None = None
    shard: CorpusFile | None = None

    @property
    def name(self) -> str:
        return self.blob.name if self.blob else self.shard.path if self.shard else ""

    def read(self, store: Blobs) -> Iterator[pa.Table]:
        """Yield tables of keys and texts."""
        if self.blob:
            yield store.read([self.blob], TEXTS)
        for _, group in read_groups(self.shard.location, ["text"]) if self.shard else ():
            yield pa.table([keys_of(group["text"]), group["text"]], schema=TEXTS)


def text_units(state: State, table: str, *arguments: object) -> Iterable[Unit]:
    if not state.has(InPlace):
        return (Unit((TextFile(blob=blob), *arguments), blob.rows) for blob in state.each_file(table))
    corpus = state.get(InPlace)
    return [Unit((TextFile(shard=corpus.files[shard.text]), *arguments), shard.documents) for shard in corpus.shards]


def keys_of(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([[hash_key("", text) for text in texts.cast(pa.binary()).to_pylist()]], KEY)


def tokens_of(
    groups: Iterable[pa.Table], file: CorpusFile | None, token_bytes: int
) -> Iterator[tuple[pa.Table, list[bytes]]]:
    """Pair each group of a shard with its documents' tokens, but for the end-of-text token. No file gives none."""
    if file is None:
        yield from ((table, [b""] * len(table)) for table in groups)
        return
    with file.checked().open() as opened:
        for table in groups:
            ends = np.cumsum((table["token_count"].to_numpy() + 1) * token_bytes).tolist()
            data = opened.read(ends[-1])
            yield table, [data[start : end - token_bytes] for start, end in zip([0, *ends], ends, strict=False)]
