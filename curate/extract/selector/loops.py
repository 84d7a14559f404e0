# cython: wraparound=False
"""The loops over a page's characters and blocks. They are called only if they are compiled.

Each has a twin in NumPy that says what it computes, and adds floats in the same order as that twin.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def count_kinds(codes: Array, kind_of: Array, texts: int, kinds: int) -> Array:
    counts = np.zeros((kinds, texts), np.intp)
    text, last = 0, len(kind_of) - 1
    for at in range(1, len(codes)):
        code = min(codes[at], last)
        counts[kind_of[code], text] += 1
        text += code == 0
    return np.asarray(counts)


def hash_words(codes: Array, kind_of: Array, letter_of: Array, opens_word: Array) -> tuple[Array, Array]:
    hashes, texts = np.zeros(len(codes), np.uint32), np.zeros(len(codes), np.intp)
    last, words, text, word = len(kind_of) - 1, 0, 0, 0
    kind_before, letter_before = kind_of[0], letter_of[0]
    for at in range(1, len(codes)):
        code = min(codes[at], last)
        kind, letter = kind_of[code], letter_of[code]
        if opens_word[kind_before, kind]:
            texts[words] = text
            words, word, letter_before = words + 1, 0, 0
        word += letter * (letter_before >> 9 | 1)
        if words:
            hashes[words - 1] = word
        text += code == 0
        kind_before, letter_before = kind, letter
    return np.asarray(hashes)[:words], np.asarray(texts)[:words]


def sum_over_regions(amounts: Array, first: Array, end: Array, paths: Array, path_count: int) -> Array:
    regions, blocks = first.shape[0], first.shape[1]
    sums = np.empty((len(amounts), regions + 1, blocks))
    running, by_path = np.zeros(blocks + 1), np.zeros(path_count)
    for amount in range(len(amounts)):
        for path in range(path_count):
            by_path[path] = 0
        for block in range(blocks):
            running[block + 1] = running[block] + amounts[amount, block] if block else amounts[amount, block]
            by_path[paths[block]] += amounts[amount, block]
        for region in range(regions):
            for block in range(blocks):
                sums[amount, region, block] = running[end[region, block]] - running[first[region, block]]
        for block in range(blocks):
            sums[amount, regions, block] = by_path[paths[block]]
    return np.asarray(sums)
