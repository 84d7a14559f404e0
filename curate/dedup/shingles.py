"""A text as a set of word 5-grams, and the exact Jaccard similarity of two such sets.

Words are the \\w+ runs of the lower-cased text. In scripts without spaces each character counts as
a word. Shingles are kept as 64-bit hashes, which collide about once in 10**13 comparisons.
"""

import functools
import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webtext.core.arrays import distinct
from webtext.curate.compiled import unless_compiled
from webtext.curate.dedup import loops
from webtext.curate.dedup.loops import GAP, LETTER, WHOLE_WORD

Shingles = NDArray[np.uint64]  # sorted, without repeats

WORDS_PER_SHINGLE = 5
# Thai and Lao, Myanmar, Khmer, kana, and the Han blocks.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"


def shingles(text: str) -> Shingles:
    """A text of fewer than five words is one shingle, and a text with no word has none."""
    codes = np.frombuffer(f" {text.lower()}".encode("utf-32-le"), np.uint32)
    return distinct(_hash_shingles(codes, _character_kinds(), WORDS_PER_SHINGLE))


def jaccard(first: Shingles, second: Shingles) -> float:
    both = np.concatenate([first, second])
    both.sort(kind="stable")  # merges the two sorted halves in one pass
    shared = int(np.count_nonzero(both[1:] == both[:-1]))
    return shared / (len(both) - shared) if len(both) else 0.0


def mix(values: NDArray[Any]) -> NDArray[np.uint64]:
    """Scramble 64-bit numbers one to one, with SplitMix64's finalizer."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> 31))


@unless_compiled(loops.hash_shingles)
def _hash_shingles(codes: NDArray[np.uint32], kind_of: NDArray[np.uint8], most_words: int) -> NDArray[np.uint64]:
    kinds = kind_of[codes]
    opens_word = (kinds[1:] != LETTER) | (kinds[:-1] != LETTER)
    in_word = kinds[1:] != GAP
    letters, starts = codes[1:][in_word], np.flatnonzero(opens_word[in_word])
    if not len(letters):
        return np.empty(0, np.uint64)
    positions = np.arange(len(letters)) - np.repeat(starts, np.diff(starts, append=len(letters)))
    words = np.add.reduceat(mix((positions << 21 | letters).view(np.uint64)), starts)
    width = min(most_words, len(words))
    hashes = np.zeros(len(words) - width + 1, np.uint64)
    for offset in range(width):
        hashes = mix(hashes + words[offset : offset + len(hashes)])
    return hashes


@functools.cache
def _character_kinds() -> NDArray[np.uint8]:
    kinds = np.full(sys.maxunicode + 1, GAP, np.uint8)
    everything = np.arange(len(kinds), dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    for run in re.finditer(r"\w+", everything):
        kinds[run.start() : run.end()] = LETTER
    for run in re.finditer(f"[{UNSPACED}]+", everything):
        kinds[run.start() : run.end()] *= WHOLE_WORD
    return kinds
