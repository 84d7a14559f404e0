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

Shingles = NDArray[np.uint64]  # sorted, without repeats

WORDS_PER_SHINGLE = 5
# Thai and Lao, Myanmar, Khmer, kana, and the Han blocks.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_GAP, _LETTER, _WHOLE_WORD = 0, 1, 2


def shingles(text: str) -> Shingles:
    """A text of fewer than five words is one shingle, and a text with no word has none."""
    words = _word_hashes(text.lower())
    width = min(WORDS_PER_SHINGLE, len(words))
    count = len(words) - width + 1 if width else 0
    hashes = np.zeros(count, np.uint64)
    for offset in range(width):
        hashes = mix(hashes + words[offset : offset + count])
    hashes.sort()
    return hashes[np.concatenate([[True], hashes[1:] != hashes[:-1]])] if count else hashes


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


def _word_hashes(text: str) -> NDArray[np.uint64]:
    """Hash all words at once: a word's hash is the sum over its letters of a hash of letter and position."""
    codes = np.frombuffer(f" {text}".encode("utf-32-le"), np.uint32)
    kinds = _character_kinds()[codes]
    opens_word = (kinds[1:] != _LETTER) | (kinds[:-1] != _LETTER)
    in_word = kinds[1:] != _GAP
    letters, starts = codes[1:][in_word], np.flatnonzero(opens_word[in_word])
    if not len(letters):
        return np.empty(0, np.uint64)
    positions = np.arange(len(letters)) - np.repeat(starts, np.diff(starts, append=len(letters)))
    return np.add.reduceat(mix((positions << 21 | letters).view(np.uint64)), starts)


@functools.cache
def _character_kinds() -> NDArray[np.uint8]:
    kinds = np.full(sys.maxunicode + 1, _GAP, np.uint8)
    everything = np.arange(len(kinds), dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    for run in re.finditer(r"\w+", everything):
        kinds[run.start() : run.end()] = _LETTER
    for run in re.finditer(f"[{UNSPACED}]+", everything):
        kinds[run.start() : run.end()] *= _WHOLE_WORD
    return kinds
