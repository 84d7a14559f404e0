"""Our profiles of about 200 languages: naive Bayes over hashed n-grams, in whole numbers, with a table for each script.

`python -m benchmarks.language_model` trains them.
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webtext.core.arrays import distinct
from webtext.curate.compiled import unless_compiled
from webtext.curate.languages import loops
from webtext.curate.languages.loops import Array
from webtext.curate.languages.ngrams import Alphabet, Numbers

FILE = Path(__file__).with_name("profiles.npz")
STEPS_PER_NAT = 3
HEAVIEST = 31  # so that eight weights add up within a byte
HAN = "Hani"  # with kana
_VECTOR_BYTES = 16  # rows that are padded to whole vectors are added twice as fast


@dataclass(frozen=True)
class Profiles:
    """The languages of one script."""

    codes: list[str]
    weights: NDArray[np.uint8]  # [row, language]: the log-probability of an n-gram, less that of an unseen one
    usual: NDArray[np.float64]  # [language]: the mean weight of the telling n-grams in new text of that language

    def scores(self, rows: Numbers) -> NDArray[np.int64]:
        """Return the sum of these rows."""
        return _sum_rows(self.weights, rows)[: len(self.codes)]


@unless_compiled(loops.sum_rows)
def _sum_rows(weights: Array, rows: Array) -> Array:
    """Bytes are added much faster than they are widened."""
    taken, odd = weights.take(rows, axis=0), len(rows) % 8
    eights = taken[odd:].reshape(8, -1, weights.shape[1]).sum(axis=0, dtype=np.uint8)
    return np.asarray(np.concatenate([taken[:odd], eights]).sum(axis=0, dtype=np.int32), np.int64)


@unless_compiled(loops.distinct_rows)
def distinct_rows(rows: Array, most: int) -> Array:
    """Return each once, in no particular order. All are below `most`."""
    return distinct(rows)


def rows_of(hashes: Numbers, rows: int) -> Numbers:
    """`rows` is a power of two."""
    return hashes >> np.uint32(33 - rows.bit_length())


def telling(script: str, short: Numbers, long: Numbers) -> Numbers:
    """Return the n-grams that show whether a text is in a language at all. Short ones fit any of its neighbours."""
    return short if script in (HAN, "Hang") else long


@functools.cache
def load_alphabet() -> Alphabet:
    return Alphabet(_array("folded"), _array("script"))


@functools.cache
def load_scripts() -> dict[str, list[str]]:
    """Return the languages of each script, with the scripts in the alphabet's order."""
    with np.load(FILE) as arrays:
        return {script: arrays[f"{script}.codes"].tolist() for script in arrays["scripts"].tolist()}


@functools.cache
def usual_script(language: str) -> str | None:
    """Return the script that a code stands for if it names none."""
    return next((script for script, codes in load_scripts().items() if language in codes), None)


@functools.cache
def load_profiles(script: str) -> Profiles:
    codes = load_scripts()[script]
    weights = np.pad(_array(f"{script}.weights"), ((0, 0), (0, -len(codes) % _VECTOR_BYTES)))
    return Profiles(codes, weights, _array(f"{script}.usual"))


@functools.cache
def load_english_words() -> frozenset[str]:
    return frozenset(_array("english").tolist())


def _array(name: str) -> Any:
    with np.load(FILE) as arrays:
        return arrays[name]
