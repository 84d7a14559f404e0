"""The token files of one run: the documents of its seed, in the experiment's tokenizer, cut and put in order."""

import dataclasses
import hashlib
import math
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webtext.compare.folds import FOLDS, Circle
from webtext.compare.order import arrange
from webtext.core.errors import require
from webtext.corpus.shards import index_bytes
from webtext.corpus.tokenizer import Tokenizer
from webtext.curate.corpus import Corpus
from webtext.train.data.blend import shares
from webtext.train.data.corpus import TokenizedCorpus, TokenShard, training_tokens
from webtext.train.settings import Settings

VERSION = 1  # of how a sample is drawn, here and in folds.py and order.py. It is part of a run's name.
# Of a large fold, a run draws from this many tokens, or from twice what it needs if that is more.
_POOL_TOKENS, _SURPLUS = 5_000_000, 2


def write_sample(corpus: Corpus, counted: TokenizedCorpus, settings: Settings, folder: Path) -> TokenizedCorpus:
    """`counted` has the tokenizer, and about how many of its tokens each source has."""
    train, sizes = settings.train, training_tokens(counted)
    tokenizer, circle = Tokenizer(counted.definition, counted.tokenizer.end_of_text), Circle(corpus)
    rows, width = train.steps * train.batch_size, train.sequence_length + 1
    folder.mkdir(parents=True, exist_ok=True)
    shards: list[TokenShard] = []

    def write(split: str, source: str | None, parts: Iterable[NDArray[Any]]) -> None:
        shards.append(_write_shard(split, source or "", folder / f"{len(shards)}.bin", parts, tokenizer))

    blend: dict[Any, Any] = shares(settings.data.weights) or {None: 1}  # None is all sources as one
    for source, share in blend.items():
        source_rows = math.ceil(share * rows)
        size = sizes[source] if source else sum(sizes.values())
        pool = _pool(circle, source, tokenizer, train.seed, source_rows * width, size, folder)
        require(len(pool[0]) >= width, f"{corpus.path} has too little text in {source or 'train'} for one sequence.")
        write("train", source, arrange(*pool, source_rows, width, train.seed))
        if train.validate_every:
            write("validation", source, _validation(corpus, source, tokenizer, train.validation_sequences * width))
    return dataclasses.replace(counted, shards=[shard for shard in shards if shard.tokens], is_arranged=True)


def _pool(
    circle: Circle, source: str | None, tokenizer: Tokenizer, seed: int, needed: int, size: int, folder: Path
) -> tuple[NDArray[Any], NDArray[np.uint64], NDArray[np.int64]]:
    """Return tokens, keys and lengths of documents. A fold that is too small reaches into the next ones."""
    arc = max(min(1 / FOLDS, max(_POOL_TOKENS, _SURPLUS * needed) / size), needed / size)
    while True:
        keys, lengths = [], []
        with tempfile.TemporaryFile(dir=folder) as file:
            for member in circle.arc(seed, arc, source):
                tokens = _encode(member.text, tokenizer)
                file.write(tokens.data)
                keys.append(member.key)
                lengths.append(len(tokens))
            if (total := sum(lengths)) >= needed or arc >= 1:
                file.flush()
                return np.memmap(file, tokenizer.dtype, "r"), np.array(keys, np.uint64), np.array(lengths, np.int64)
        arc *= min(2, 1.1 * needed / max(total, 1))


def _validation(corpus: Corpus, source: str | None, tokenizer: Tokenizer, enough: int) -> Iterable[NDArray[Any]]:
    written = 0
    for document in corpus.documents("validation"):
        if source in (None, document.source):
            yield (tokens := _encode(document.text, tokenizer))
            if 0 < enough <= (written := written + len(tokens)):
                return


def _encode(text: str, tokenizer: Tokenizer) -> NDArray[Any]:
    return np.append(tokenizer.encode(text), tokenizer.dtype.type(tokenizer.end_of_text))


def _write_shard(
    split: str, source: str, path: Path, parts: Iterable[NDArray[Any]], tokenizer: Tokenizer
) -> TokenShard:
    digest, lengths = hashlib.sha256(), []
    with path.open("wb") as file:
        for part in parts:
            file.write(part.data)
            digest.update(part.data)
            lengths.append(part.size)
    path.with_suffix(".idx").write_bytes(index_bytes(np.array(lengths, np.int64), tokenizer.dtype))
    return TokenShard(split, source, path, sum(lengths), digest.hexdigest())
