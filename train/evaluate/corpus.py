"""A corpus's validation set. Each source is one stream of tokens, cut into sequences as the trainer cuts it."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.shards import Shard
from webtext.corpus.texts import read_groups
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.checkpoint.locate import StoredModel, can_read
from webtext.train.checkpoint.tokens import model_tokenizer
from webtext.train.data.corpus import TokenizedCorpus, TokenShard
from webtext.train.data.retokenize import described_in, encoded
from webtext.train.data.token_file import REBUILD
from webtext.train.evaluate.evaluation import Figures
from webtext.train.evaluate.scoring import Query, Score
from webtext.train.metrics import perplexity


class _Part(NamedTuple):
    documents: int
    tokens: int
    bytes: int


def open_validation(data: str, model: StoredModel, say: Callable[[str], None]) -> TokenizedCorpus:
    """Return a corpus's validation split, in the model's tokenizer."""
    corpus = TokenizedCorpus.open(data, download=False)
    if can_read(model, corpus):
        corpus = TokenizedCorpus.open(data)
        return dataclasses.replace(corpus, shards=corpus.shards_of("validation"))
    split = dataclasses.replace(corpus, shards=corpus.shards_of("validation"))
    return encoded(described_in(split, model_tokenizer(model)), say)


class Validation:
    def __init__(self, data: str, model: StoredModel, limit: int | None, say: Callable[[str], None]) -> None:
        """`limit` counts the documents of each source."""
        self._corpus = open_validation(data, model, say)
        # As long as in the run's own validation, and masked alike, so that the two losses agree.
        self._length = model.settings.train.sequence_length if isinstance(model, Checkpoint) else model.config.context
        is_masked = isinstance(model, Checkpoint) and model.settings.train.document_mask
        self._boundary = self._corpus.tokenizer.end_of_text if is_masked else None
        shards = [shard for shard in self._corpus.shards if shard.tokens]
        if not shards:
            raise WebtextError(f"{data} has no validation text. Build it with more text, or a larger split.validation.")
        sources = sorted({shard.source for shard in shards})
        self._parts = {name: self._measure([s for s in shards if s.source == name], limit) for name in sources}
        for file in self._corpus.sequences("validation", self._length).files:
            file.verify()
        self._counts = {source: sum(1 for _ in self._queries(source)) for source in sources}
        self.size = sum(self._counts.values())

    def _measure(self, shards: list[TokenShard], limit: int | None) -> _Part:
        documents = tokens = size = 0
        for shard in shards:
            lengths = Shard(shard.path.with_suffix("")).lengths[: limit and limit - documents]
            if len(lengths):
                documents, tokens = documents + len(lengths), tokens + int(lengths.sum())
                size += _text_bytes(shard, len(lengths))
        return _Part(documents, tokens - 1, size)  # nothing predicts a stream's first token

    def _queries(self, source: str) -> Iterator[Query]:
        part, sequences = self._parts[source], self._corpus.sequences("validation", self._length, source)
        for index, start in enumerate(range(0, part.tokens, self._length)):
            tokens = sequences.read([index])[0, : part.tokens - start + 1].tolist()
            cuts = [at for at, token in enumerate(tokens[1:-1], 1) if token == self._boundary]
            for first, last in itertools.pairwise([0, *cuts, len(tokens) - 1]):
                yield Query([tokens[first]], [tokens[first + 1 : last + 1]])

    def queries(self) -> Iterator[Query]:
        return itertools.chain.from_iterable(map(self._queries, self._parts))

    def figures(self, scores: Iterator[Score]) -> Figures:
        owners = (itertools.repeat(source, count) for source, count in self._counts.items())
        losses = dict.fromkeys(self._parts, 0.0)
        for source, score in zip(itertools.chain(*owners), scores, strict=True):
            losses[source] += score.loss
        whole = _Part(*map(sum, zip(*self._parts.values(), strict=True)))
        sources = {source: _figures(losses[source], part) for source, part in self._parts.items()}
        return _figures(sum(losses.values()), whole) | {"sources": sources}


def _text_bytes(shard: TokenShard, documents: int) -> int:
    """Count the text itself, since not every tokenizer can give it back."""
    assert shard.text
    file, sha256 = Location.parse(shard.text[0]), shard.text[1]
    sizes = [pc.binary_length(group["text"]).combine_chunks() for _, group in read_groups(file, ["text"])]
    if file.sha256() != sha256:
        raise WebtextError(f"{file} is damaged: it does not match its hash in the manifest. {REBUILD}")
    return int(pc.sum(pa.chunked_array(sizes)[:documents]).as_py())


def _figures(total_loss: float, part: _Part) -> Figures:
    loss = total_loss / part.tokens
    return {
        "loss": loss,
        "perplexity": perplexity(loss),
        "bits_per_byte": total_loss / math.log(2) / part.bytes,
        "tokens": part.tokens,
        "bytes": part.bytes,
        "count": part.documents,
    }
