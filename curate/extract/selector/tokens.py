"""The words of many short texts at once, as hashes, and counts of their kinds of character."""

import functools
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.curate.compiled import unless_compiled
from webtext.curate.extract.selector import loops
from webtext.curate.extract.selector.loops import Array
from webtext.curate.text.words import WIDE_LETTERS

BUCKET_BITS = 20
_PAIR_FACTOR = 648_055
# The kinds of character. The first four make words, and a WIDE one is a word by itself.
LOWER, UPPER, DIGIT, WIDE, SPACE, STOP, COMMA, COLON, QUOTE, SYMBOL, NEWLINE, END = range(12)
_MARKS = {
    STOP: ".!?。！？।؟۔։።",
    COMMA: ",，、،;；",
    COLON: ":：",
    QUOTE: "\"'‘’“”„«»「」()（）",
    NEWLINE: "\n",
    END: "\0",
}
_WIDE = ((0x3040, 0x3100), (0x3400, 0xA000), (0xAC00, 0xD7A4))
_BY_CATEGORY = {"Lu": UPPER, "Nd": DIGIT, "Zs": SPACE, "Cc": SPACE, "Cf": SPACE}


class Words(NamedTuple):
    buckets: NDArray[np.intp]
    texts: NDArray[np.intp]  # the number of the text that each is from

    def with_pairs(self) -> "Words":
        """Add each word's pair with the one before it. The first of a text is paired with none."""
        before = np.zeros_like(self.buckets)
        before[1:] = self.buckets[:-1] * (self.texts[1:] == self.texts[:-1])
        pairs = (before * _PAIR_FACTOR + self.buckets + 1) % (1 << BUCKET_BITS)
        return Words(np.concatenate([self.buckets, pairs]), np.concatenate([self.texts, self.texts]))


class Characters:
    def __init__(self, texts: Sequence[str]) -> None:
        joined = "\0".join(["", *texts, ""]).encode("utf-32-le", "surrogatepass")
        self._codes = np.frombuffer(joined, np.uint32)
        self._kind_of, self._letter_of = _tables()

    @functools.cached_property
    def _ends(self) -> NDArray[np.intp]:
        """The first stands before all texts."""
        return np.flatnonzero(self._codes == 0)

    def counts(self) -> NDArray[np.intp]:
        """Return [kind, text]."""
        return _count_kinds(self._codes, self._kind_of, len(self._ends) - 1, END + 1)

    def last_kinds(self) -> NDArray[np.uint8]:
        return self._kind_of.take(self._codes[self._ends[1:] - 1], mode="clip")

    def first_kinds(self) -> NDArray[np.uint8]:
        return self._kind_of.take(self._codes[self._ends[:-1] + 1], mode="clip")

    def words(self, split_camel_case: bool = False) -> Words:
        """Case is ignored, and so is which digit stands where."""
        hashes, texts = _hash_words(self._codes, self._kind_of, self._letter_of, _word_openings(split_camel_case))
        return Words((hashes * np.uint32(0x9E3779B1) >> 32 - BUCKET_BITS).astype(np.intp), texts)


@unless_compiled(loops.count_kinds)
def _count_kinds(codes: Array, kind_of: Array, texts: int, kinds: int) -> Array:
    sizes = np.diff(np.flatnonzero(codes == 0))
    cells = np.repeat(np.arange(0, texts * kinds, kinds), sizes) + kind_of.take(codes[1:], mode="clip")
    return np.bincount(cells, minlength=texts * kinds).reshape(-1, kinds).T


@unless_compiled(loops.hash_words)
def _hash_words(codes: Array, kind_of: Array, letter_of: Array, opens_word: Array) -> tuple[Array, Array]:
    """Return each word's hash and text. A letter is hashed with the one before it, and a non-letter counts as 0."""
    kinds, letters = kind_of.take(codes, mode="clip"), letter_of.take(codes, mode="clip")
    opens = opens_word.take(kinds[:-1] * len(opens_word) + kinds[1:])
    starts = np.flatnonzero(opens)
    pairs = letters[1:] * (np.where(opens, 0, letters[:-1]) >> 9 | 1)
    texts = np.flatnonzero(codes == 0).searchsorted(starts, "right") - 1
    return np.add.reduceat(pairs, starts, dtype=np.uint32), texts


@functools.cache
def _word_openings(split_camel_case: bool) -> NDArray[np.uint8]:
    """Return [kind before, kind]: whether a character opens a word."""
    before, kind = np.indices((END + 1, END + 1))
    opens = (kind <= WIDE) & ((before >= WIDE) | (kind == WIDE))
    opens[LOWER, UPPER] = split_camel_case
    return np.asarray(opens, np.uint8)


def width(counts: NDArray[Any]) -> NDArray[Any]:
    """Return the lengths of the texts in Latin letters."""
    return counts[:END].sum(axis=0) + (WIDE_LETTERS - 1) * counts[WIDE]


@functools.cache
def _tables() -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Unicode 3.2 is in every Python, so these tables are the same in all. Later characters count as letters."""
    categories = map(unicodedata.ucd_3_2_0.category, map(chr, range(0x3100)))
    kinds = np.full(0x10000, LOWER, np.uint8)
    kinds[:0x3100] = [_BY_CATEGORY.get(name, SYMBOL if name[0] in "PSZ" else LOWER) for name in categories]
    kinds[0xD800:0xF900] = kinds[0xFE00:] = SYMBOL
    for start, end in _WIDE:
        kinds[start:end] = WIDE
    for kind, marks in _MARKS.items():
        kinds[[*map(ord, marks)]] = kind
    codes = np.arange(0x10000, dtype=np.uint32)
    capitals = np.flatnonzero(kinds[:0x500] == UPPER)
    codes[capitals] = [ord(chr(code).lower()[0]) for code in capitals]
    codes[kinds == DIGIT] = ord("0")
    codes *= np.uint32(0x85EBCA6B)
    codes = (codes ^ codes >> 15) * np.uint32(0xC2B2AE35)
    return kinds, np.where(kinds <= WIDE, codes ^ codes >> 13, 0).astype(np.uint32)
