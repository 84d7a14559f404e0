"""Which documents a seed trains on.

Every document has a place on a circle, from a hash of its name, so it lies at the same place in every corpus. Each seed
takes an arc of its own. Seeds then differ in their documents too, and a margin covers the luck of which documents a
corpus happens to hold. Without that, enough seeds would tell any two halves of one corpus apart.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from webtext.curate.corpus import Corpus
from webtext.curate.dedup.shingles import mix

FOLDS = 16  # further seeds deal the documents anew
_NAMES = ("url", "source_id", "id")  # the first two outlast an edit of the text, and the last is always there

Hashes = NDArray[np.uint64]


class Member(NamedTuple):
    key: int  # the hash of its name
    text: str
    tokens: int  # by the corpus's own tokenizer


class Circle:
    """The train split of a corpus."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        names = [_keys(table, np.empty(0, np.uint64)) for table in corpus.tables(["train"], _NAMES)]
        keys, counts = np.unique(np.concatenate([np.empty(0, np.uint64), *names]), return_counts=True)
        self._ambiguous = keys[counts > 1]

    def arc(self, seed: int, width: float, source: str | None = None) -> Iterator[Member]:
        """Yield the documents on this share of the circle, from where the seed's fold begins."""
        deal, fold = divmod(seed, FOLDS)
        for table in self._corpus.tables(["train"], [*_NAMES, "source", "text", "token_count"]):
            keys = _keys(table, self._ambiguous)
            wanted = (uniform(keys, "place", deal) - fold / FOLDS) % 1 <= width
            if source is not None:
                wanted &= table["source"].to_numpy() == source
            texts, tokens = (table[name].filter(wanted).to_pylist() for name in ("text", "token_count"))
            yield from map(Member, keys[wanted].tolist(), texts, tokens)


def uniform(keys: Hashes, *purpose: object) -> NDArray[np.float64]:
    """Draw a number from 0 up to 1 for each key. Those of different purposes are independent."""
    return (mix(keys ^ _hashes([repr(purpose)])) >> np.uint64(11)) / 2**53


def _keys(table: pa.Table, ambiguous: Hashes) -> Hashes:
    """A name that several documents share would put them all in one fold, so those go by their ids."""
    rows = list(zip(*(table[name].to_pylist() for name in _NAMES), strict=True))
    keys = _hashes([next(filter(None, row)) for row in rows])
    shared = np.flatnonzero(np.isin(keys, ambiguous))
    keys[shared] = _hashes([rows[at][-1] for at in shared])
    return keys


def _hashes(names: Sequence[str]) -> Hashes:
    return np.frombuffer(bytearray().join(hashlib.blake2b(n.encode(), digest_size=8).digest() for n in names), "<u8")
