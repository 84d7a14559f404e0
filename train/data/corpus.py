"""A corpus as the trainer sees it: each split is one stream of tokens, packed into sequences."""

import bisect
import hashlib
import itertools
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.core.errors import WebtextError
from webtext.core.storage import Location
from webtext.corpus.cache import local_corpus
from webtext.corpus.manifest import TOKENIZER_FILE, Manifest, TokenizerInfo
from webtext.corpus.tokenizer import Tokenizer
from webtext.train.data.foreign import Encoding, ForeignFile
from webtext.train.data.order import sequence_at
from webtext.train.data.token_file import REBUILD, TokenFile
from webtext.train.objectives.sample import PADDING
from webtext.train.tokenizer_config import TokenizerConfig


class TokenShard(NamedTuple):
    split: str
    source: str
    path: Path  # of its .bin, on this machine
    tokens: int
    digest: str
    encoding: Encoding | None = None  # of a file that we did not make
    text: tuple[str, str] | None = None  # where its documents are, and that file's hash
    labels: NDArray[np.int64] | None = None  # of each document, or PADDING
    documents: int = 0  # in its text
    is_pending: bool = False  # its text is still to be encoded, and `tokens` is an estimate

    def open(self) -> TokenFile:
        arguments = self.path, self.tokens, self.digest
        return ForeignFile(*arguments, self.encoding) if self.encoding else TokenFile(*arguments)


@dataclass(frozen=True)
class TokenizedCorpus:
    corpus_id: str
    tokenizer: TokenizerInfo
    definition: bytes = field(repr=False)  # its tokenizer.json, read once, since a folder may be rebuilt during a run
    shards: list[TokenShard]
    is_arranged: bool = False  # its train shards hold whole sequences, in the order in which to train on them
    labels: tuple[str, ...] = ()  # what the numbers in its shards' labels stand for
    tokenizer_config: TokenizerConfig | None = None  # of the model that is fine-tuned on it

    @classmethod
    def open(cls, path_or_url: str, download: bool = True) -> "TokenizedCorpus":
        """Without `download`, the tokens of a corpus in an object store can only be counted."""
        location = Location.parse(path_or_url)
        manifest = Manifest.read(location)
        if not manifest.has_tokens:
            raise WebtextError(f"{location} has no tokens. Build it again without output.tokens=false.")
        folder = Location.parse(local_corpus(location, manifest)) if download else location
        if not (file := folder / TOKENIZER_FILE).exists():
            raise WebtextError(f"{file} is missing. {REBUILD}")
        definition = file.read_bytes()
        if hashlib.sha256(definition).hexdigest() != manifest.files.get(TOKENIZER_FILE):
            raise WebtextError(f"{file} is damaged: it does not match its hash in the manifest. {REBUILD}")
        shards = []
        for shard in manifest.shards:
            name, text = f"{shard.prefix}.bin", (str(location / shard.text), manifest.files[shard.text])
            path, digest = Path(folder.path, name), manifest.files[name]
            token_shard = TokenShard(
                shard.split, shard.source, path, shard.tokens, digest, text=text, documents=shard.documents
            )
            shards.append(token_shard)
        return cls(manifest.corpus_id, manifest.tokenizer, definition, shards)

    @classmethod
    def empty(cls, name: str, tokenizer: Tokenizer) -> "TokenizedCorpus":
        """A tokenizer, as a corpus with no tokens."""
        return cls("", TokenizerInfo(name, tokenizer.vocab_size, tokenizer.end_of_text), tokenizer.definition, [])

    @property
    def is_pending(self) -> bool:
        return any(shard.is_pending for shard in self.shards)

    def shards_of(self, split: str, source: str | None = None) -> list[TokenShard]:
        """Take one source's part of a split, or all of it."""
        return [shard for shard in self.shards if shard.split == split and source in (None, shard.source)]

    def sequences(self, split: str, length: int, source: str | None = None) -> "Sequences":
        files = [shard.open() for shard in self.shards_of(split, source)]
        kind = Arranged if self.is_arranged and split == "train" else Sequences
        return kind(files, length, self.tokenizer.vocab_size)


Counted = Manifest | TokenizedCorpus  # both have the tokenizer's size, and each shard's


def training_tokens(corpus: Counted) -> dict[str, int]:
    """Count them for each source that has text in either split."""
    tokens = dict.fromkeys(sorted({shard.source for shard in corpus.shards}), 0)
    for shard in corpus.shards:
        tokens[shard.source] += shard.tokens if shard.split == "train" else 0
    return tokens


def token_meanings(definition: bytes, origin: object) -> object:
    """The same tokenizer can be written in many ways, so compare only the meaning of its ids."""
    try:
        return json.loads(definition)["model"]["vocab"]
    except (ValueError, KeyError, TypeError) as error:
        raise WebtextError(f"{origin} is damaged: it holds no vocabulary ({error!r}).") from error


class Sequences:
    """Sequence i is tokens [i * length, (i + 1) * length] of the stream: its inputs, and one more as the last target.

    Documents and shards run on into each other, so only the stream's very last sequence can be short.
    """

    def __init__(self, files: list[TokenFile], length: int, vocab_size: int) -> None:
        self.files, self._vocab_size, self.length = files, vocab_size, length
        self._starts = [0, *itertools.accumulate(file.tokens for file in files)]
        self.targets = max(self._starts[-1] - 1, 0)
        self.whole = self.targets // length

    def __len__(self) -> int:
        return -(-self.targets // self.length)

    def read(self, indices: list[int]) -> NDArray[np.int64]:
        """Return [len(indices), length + 1] token ids, with PADDING past the end of the stream."""
        rows = np.full((len(indices), self.length + 1), PADDING, np.int64)
        for row, index in zip(rows, indices, strict=True):
            self._fill(row, index * self.length)
        return rows

    def draw(self, draw_index: int, seed: int) -> NDArray[np.int64]:
        """Return the sequence that a run trains on at this draw, as [1, length + 1] token ids."""
        return self.read([sequence_at(draw_index, self.whole, seed)])

    def _fill(self, row: NDArray[np.int64], start: int) -> None:
        while len(row) and start < self._starts[-1]:
            shard = bisect.bisect_right(self._starts, start) - 1
            tokens = self.files[shard].read(start - self._starts[shard], len(row))
            if tokens.min() < 0 or tokens.max() >= self._vocab_size:
                raise self.files[shard].damaged(f"it holds a token outside the vocabulary of {self._vocab_size:,}")
            row[: len(tokens)] = tokens
            row, start = row[len(tokens) :], start + len(tokens)


class Arranged(Sequences):
    """Sequences that someone else has cut and shuffled. Each has all its length + 1 tokens to itself."""

    def __init__(self, files: list[TokenFile], length: int, vocab_size: int) -> None:
        super().__init__(files, length, vocab_size)
        self.whole = self._starts[-1] // (length + 1)

    def draw(self, draw_index: int, seed: int) -> NDArray[np.int64]:
        rows = np.empty((1, self.length + 1), np.int64)
        self._fill(rows[0], draw_index % self.whole * (self.length + 1))
        return rows
