# cython: boundscheck=False, wraparound=False
"""The loops over a text's letters and n-grams. They are called only if they are compiled.

Each has a twin in NumPy that says what it computes. Checks of bounds would keep the C compiler from using vectors, so
each function checks its arguments before its loop.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SPACE = ord(" ")
MIX = 0x9E3779B1  # 2^32 over the golden ratio, which spreads a number over the high bits


def words_in(characters: Array, script_of: Array, script: int, any_script: int) -> Array:
    if len(script_of) != 1 << 16:
        raise ValueError("The table of scripts does not cover every character.")
    words = np.empty(len(characters), np.uint32)
    space, count, follows_a_letter = SPACE, 0, True
    for at in range(len(characters)):
        is_letter = script_of[characters[at]] in (script, any_script)
        words[count] = characters[at] if is_letter else space
        count += is_letter or follows_a_letter
        follows_a_letter = is_letter
    return np.asarray(words)[:count]


def hash_n_grams(words: Array) -> tuple[Array, Array]:
    space, mix = SPACE, MIX
    if not len(words) or words[len(words) - 1] != space:
        raise ValueError("The words must end with a space.")
    shorter, longer = np.empty(3 * len(words), np.uint32), np.empty(3 * len(words), np.uint32)
    shorts = longs = word = 0
    for at in range(len(words) - 1):
        run = words[at] * mix
        shorter[shorts] = run
        shorts += words[at] != space
        run = shorter[shorts] = (run + words[at + 1]) * mix
        shorts += 1
        word += run ^ run >> 15
        if words[at + 1] == space:
            longer[longs], word = word * mix, 0
            longs += 1
            continue
        run = shorter[shorts] = (run + words[at + 2]) * mix
        shorts += 1
        for last in range(at + 3, at + 5):
            if words[last - 1] == space:
                break
            run = longer[longs] = (run + words[last]) * mix
            longs += 1
    return np.asarray(shorter)[:shorts], np.asarray(longer)[:longs]


def distinct_rows(rows: Array, most: int) -> Array:
    is_seen, distinct, count = np.zeros(most // 8 + 1, np.uint8), np.empty(len(rows), np.uint32), 0
    for at in range(len(rows)):
        row = _checked(rows[at], most)
        distinct[count] = row
        count += not is_seen[row >> 3] >> (row & 7) & 1
        is_seen[row >> 3] |= 1 << (row & 7)
    return np.asarray(distinct)[:count]


def sum_rows(weights: Array, rows: Array) -> Array:
    for at in range(len(rows)):
        _checked(rows[at], len(weights))
    totals = np.zeros(weights.shape[1], np.int32)
    _add_rows(weights, rows, np.zeros(weights.shape[1], np.uint8), totals)
    return np.asarray(totals, np.int64)


def _checked(row: int, rows: int) -> int:
    if row >= rows:
        raise IndexError("A profile has no such row.")
    return row


def _add_rows(weights: Array, rows: Array, eight: Array, totals: Array) -> None:
    for start in range(0, rows.shape[0], 8):
        for at in range(start, min(start + 8, rows.shape[0])):
            row = rows[at]
            for language in range(weights.shape[1]):
                eight[language] += weights[row, language]
        for language in range(weights.shape[1]):
            totals[language] += eight[language]
            eight[language] = 0
