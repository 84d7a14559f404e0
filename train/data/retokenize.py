"""A corpus in another tokenizer than its own. Its text is encoded again, into the cache. Needs no torch.

`described_in` only estimates the counts, which is enough to settle a run's settings. `encoded` then writes the tokens.
"""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from webtext.core.errors import WebtextError
from webtext.core.folders import file_lock, read_marker
from webtext.core.machine import usable_cores
from webtext.core.storage import Location
from webtext.corpus.bpe import train_tokenizer
from webtext.corpus.cache import cache_folder, retokenized_file
from webtext.corpus.shards import index_bytes
from webtext.corpus.texts import read_groups
from webtext.corpus.tokenizer import Tokenizer
from webtext.train.data.corpus import TokenizedCorpus, TokenShard
from webtext.train.data.token_file import REBUILD

FORMAT_VERSION = 1
_SURVEYED = 200_000  # characters from which the counts are scaled
_LEARNT_FROM = 1000  # characters for each token of a new vocabulary


def trained_tokenizer(corpus: TokenizedCorpus, vocab_size: int) -> TokenizedCorpus:
    """Return one that has learnt from as much training text of each source, as a corpus with no tokens."""
    sources = sorted({shard.source for shard in corpus.shards})
    room = _LEARNT_FROM * vocab_size // max(len(sources), 1)
    texts = [text for source in sources for text, _ in _beginning(corpus.shards_of("train", source), room)]
    return TokenizedCorpus.empty("trained for the run", Tokenizer(train_tokenizer(texts, vocab_size)))


def described_in(corpus: TokenizedCorpus, target: TokenizedCorpus) -> TokenizedCorpus:
    """Return the corpus with the tokenizer of `target`, and with shards that are still to be encoded."""
    tokenizer, new, old = Tokenizer(target.definition, target.tokenizer.end_of_text), 1, 1.0
    for text, own_tokens in _beginning(corpus.shards, _SURVEYED):
        new, old = new + len(tokenizer.encode(text)) + 1, old + own_tokens + 1
    shards = [shard._replace(tokens=round(shard.tokens * new / old), is_pending=True) for shard in corpus.shards]
    return dataclasses.replace(target, corpus_id=corpus.corpus_id, shards=shards)


def encoded(corpus: TokenizedCorpus, say: Callable[[str], None], share: float = 1.0) -> TokenizedCorpus:
    """Write the pending shards, or find them written. Each gives this share of its documents."""
    if not corpus.is_pending:
        return corpus
    end_of_text = corpus.tokenizer.end_of_text
    tokenizer = Tokenizer(corpus.definition, end_of_text)
    name = hashlib.sha256(b"%d " % end_of_text + corpus.definition).hexdigest()[:32]
    shards = [shard._replace(documents=math.ceil(shard.documents * share)) for shard in corpus.shards]
    places = {at: _place(name, shard) for at, shard in enumerate(shards) if shard.is_pending}
    with file_lock(Location.parse(cache_folder() / f"{name}.lock"), wait=True):  # ranks on one machine share one copy
        if missing := {place: shards[at] for at, place in places.items() if not _stored(place)}:
            documents = sum(shard.documents for shard in missing.values())
            say(f"Tokenizing {documents:,} documents again for this model, into {cache_folder()}.")
            pool = ThreadPoolExecutor(usable_cores())  # the tokenizers let go of the GIL
            try:
                list(pool.map(lambda place: _write(missing[place], tokenizer, place), missing))
            finally:
                pool.shutdown(cancel_futures=True)
        for at, place in places.items():
            stored = _stored(place)
            assert stored
            shards[at] = shards[at]._replace(path=place, tokens=stored[0], digest=stored[1], is_pending=False)
    return dataclasses.replace(corpus, shards=shards)


def _place(tokenizer: str, shard: TokenShard) -> Path:
    assert shard.text
    return retokenized_file(FORMAT_VERSION, tokenizer, shard.text[1], shard.documents)


def _stored(place: Path) -> tuple[int, str] | None:
    """Return the tokens and the hash of a shard that has been written in full."""
    marker = read_marker(Location.parse(place.with_suffix(".json")), FORMAT_VERSION, "tokens", "sha256")
    if marker and place.exists() and place.with_suffix(".idx").exists():
        return marker["tokens"], marker["sha256"]
    return None


def _write(shard: TokenShard, tokenizer: Tokenizer, place: Path) -> None:
    digest, lengths, end = hashlib.sha256(), [], tokenizer.dtype.type(tokenizer.end_of_text)
    with Location.parse(place).create() as file:
        for _, (text, _) in zip(range(shard.documents), _documents(shard), strict=False):
            tokens = np.append(tokenizer.encode(text), end)
            file.write(tokens.data)
            digest.update(tokens.data)
            lengths.append(len(tokens))
    Location.parse(place.with_suffix(".idx")).write_bytes(index_bytes(np.array(lengths, np.int64), tokenizer.dtype))
    marker = {"format_version": FORMAT_VERSION, "tokens": sum(lengths), "sha256": digest.hexdigest()}
    Location.parse(place.with_suffix(".json")).write_json(marker)


def _documents(shard: TokenShard) -> Iterator[tuple[str, int]]:
    """Yield each text, with the count of its tokens in the corpus's own tokenizer."""
    assert shard.text
    file = Location.parse(shard.text[0])
    if not file.exists() or file.sha256() != shard.text[1]:
        raise WebtextError(f"{file} is missing or damaged, and a model with another tokenizer needs it. {REBUILD}")
    for _, group in read_groups(file, ["text", "token_count"]):
        yield from zip(group["text"].to_pylist(), group["token_count"].to_pylist(), strict=True)


def _beginning(shards: list[TokenShard], characters: int) -> Iterator[tuple[str, float]]:
    """Documents lie in the order of their hashes, so the first ones are a sample."""
    for text, tokens in (document for shard in shards for document in _documents(shard)):
        yield text[:characters], tokens * min(characters / max(len(text), 1), 1)
        if (characters := characters - len(text)) <= 0:
            return
