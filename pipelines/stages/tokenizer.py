"""Trains a tokenizer on the train split, and tokenizes every document again with it."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from webtext.core.errors import require
from webtext.corpus.bpe import train_tokenizer
from webtext.corpus.manifest import TokenizerInfo
from webtext.corpus.shards import token_type
from webtext.corpus.split import choose_split
from webtext.corpus.tokenizer import Tokenizer, load_tokenizer
from webtext.curate.settings import CurationSettings, SplitSettings, TokenizerSettings
from webtext.curate.text.words import spaced_words
from webtext.pipelines.engine import shared_filters
from webtext.pipelines.engine.blobs import END, Blob
from webtext.pipelines.engine.exchange import ROWS_PER_UNIT, TEXT_BYTES_PER_UNIT, Partition, count_rows, file_units
from webtext.pipelines.engine.schemas import DOCUMENTS, KEY, RECORDS
from webtext.pipelines.engine.stage import Stage, Steps
from webtext.pipelines.engine.state import State
from webtext.pipelines.engine.step import Step
from webtext.pipelines.engine.summaries import Kept, SharedTokenizer, TokenizerFile
from webtext.pipelines.engine.tables import find_rows, is_alive, only, write_by
from webtext.pipelines.engine.units import Output, Unit, batches

TRAINED = "trained"  # its name in the manifest
_MEASURED_BYTES = 5_000_000


class TrainTokenizer(Stage):
    """records, documents -> documents with other tokens"""

    name = "tokenizer"

    def __init__(self, settings: CurationSettings, pieces: str) -> None:
        self._settings, self._pieces = settings, pieces

    @staticmethod
    def is_needed(state: State) -> bool:
        return state.get(Kept).documents > 0

    def steps(self) -> Steps:
        shared = self._settings.tokenizer, self._settings.split, self._pieces
        plan = partial(_whole_corpus, sample_bytes=self._settings.tokenizer.sample_bytes)
        yield Step("train", "bytes", plan, _train, shared, ("records", "documents"), finish=_use, cache="checked")
        yield Step(
            "tokenize",
            "documents",
            lambda state: file_units(state, "documents", state.get(SharedTokenizer).for_workers),
            _tokenize,
        )


def share_tokenizer(state: State, settings: CurationSettings) -> SharedTokenizer:
    """Runs on the driver, which alone needs the file or the hub."""
    tokenizer = load_tokenizer(settings.tokenizer.name, settings.tokenizer.end_of_text)
    name = settings.for_manifest()["tokenizer"]["name"]
    info = TokenizerInfo(name, tokenizer.vocab_size, tokenizer.end_of_text)
    shared = SharedTokenizer(state.share(tokenizer.definition), info)
    state.put(shared)
    return shared


def _whole_corpus(state: State, sample_bytes: int) -> Iterable[Unit]:
    arguments = state.files("records"), state.files("documents"), state.get(SharedTokenizer).info
    return [Unit(arguments, min(state.get(Kept).text_bytes, sample_bytes))]


def _use(state: State, trained: list[SharedTokenizer]) -> None:
    state.put(trained[0])


def _train(
    out: Output,
    records: tuple[Blob, ...],
    documents: tuple[Blob, ...],
    baseline: TokenizerInfo,
    settings: TokenizerSettings,
    split: SplitSettings,
    pieces: str,
) -> SharedTokenizer:
    def keys_of(side: str, limit: int) -> list[tuple[bytes, int]]:
        """Take the documents with the lowest hashes, up to a size in bytes."""
        keys = []
        for part in Partition(0, END, records).split(math.ceil(count_rows(records) / ROWS_PER_UNIT)):
            table = part.read(out.store, only(RECORDS, "key", "reason", "outcome", "text_bytes"))
            for row in table.filter(is_alive(table)).sort_by("key").to_pylist():
                if (row["outcome"] or choose_split(row["key"], split.validation, split.seed)) == side:
                    keys.append((row["key"], row["text_bytes"]))
                    if (limit := limit - row["text_bytes"]) <= 0:
                        return keys
        return keys

    def read(keys: list[tuple[bytes, int]]) -> Iterator[dict[str, Any]]:
        for batch in batches(keys, lambda key: key[1], TEXT_BYTES_PER_UNIT):
            wanted = pa.chunked_array([[key for key, _ in batch]], KEY)
            yield from find_rows(out.store, documents, DOCUMENTS, wanted).to_pylist()
            out.advance(sum(size for _, size in batch))

    sample = keys_of("train", settings.sample_bytes)
    require(bool(sample), "The train split is empty, so no tokenizer can be trained on it. Lower split.validation.")
    definition = train_tokenizer((document["text"] for document in read(sample)), settings.vocab_size, pieces)
    file = out.add("tokenizer", out.store.write_bytes(definition))

    tokenizer, held_out = Tokenizer(definition), keys_of("validation", _MEASURED_BYTES)
    measured = list(read(held_out or keys_of("train", _MEASURED_BYTES)))
    words = sum(len(spaced_words(document["text"])) for document in measured)
    tokens = sum(len(tokenizer.encode(document["text"])) for document in measured)
    before = sum(len(document["tokens"]) for document in measured) // token_type(baseline.vocab_size).itemsize
    measures = {
        "measured_on": "validation" if held_out else "train",
        "words": words,
        "tokens_per_word": round(tokens / words, 4),
        "baseline": baseline.name,
        "baseline_tokens_per_word": round(before / words, 4),
    }
    return SharedTokenizer(file, TokenizerInfo(TRAINED, tokenizer.vocab_size, tokenizer.end_of_text), measures)


def _tokenize(out: Output, blob: Blob, file: TokenizerFile) -> None:
    tokenizer, documents = shared_filters.load_tokenizer(out.store, file), out.store.read([blob], DOCUMENTS)
    tokens = pa.array([tokenizer.encode(text).tobytes() for text in documents["text"].to_pylist()], pa.binary())
    write_by(out, "documents", pa.table([documents["key"], documents["text"], tokens], schema=DOCUMENTS))
