# cython: wraparound=False
"""The loops over a text's characters and shingles. They are called only if they are compiled."""

import numpy as np
from numpy.typing import NDArray

GAP, LETTER, WHOLE_WORD = 0, 1, 2  # the kinds of character; in a script without spaces, each is a whole word


def hash_shingles(codes: NDArray[np.uint32], kind_of: NDArray[np.uint8], most_words: int) -> NDArray[np.uint64]:
    """Return the hash of each run of words. A word's hash is the sum of the hashes of its letters and their places."""
    words = np.zeros(len(codes), np.uint64)
    gap, letter = GAP, LETTER
    count, place, before = 0, 0, gap
    for at in range(len(codes)):
        kind = kind_of[codes[at]]
        if kind != gap:
            if kind != letter or before != letter:
                count, place = count + 1, 0
            words[count - 1] += _mix(place << 21 | codes[at])
            place += 1
        before = kind
    width = min(most_words, count)
    hashes = np.zeros(count - width + 1 if count else 0, np.uint64)
    for offset in range(width):
        for at in range(len(hashes)):
            hashes[at] = _mix(hashes[at] + words[at + offset])
    return np.asarray(hashes)


def _mix(value: int) -> int:
    """SplitMix64's finalizer. The products wrap round at 64 bits."""
    first, second = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
    value = (value ^ value >> 30) * first
    value = (value ^ value >> 27) * second
    return value ^ value >> 31


def min_hash(hashes: NDArray[np.uint32], permutations: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Permutation i maps h to h * factors[i] + offsets[i], which wraps round at 32 bits."""
    mixed = np.empty(len(hashes), np.uint32)
    for at in range(len(hashes)):
        mixed[at] = _mix_32(hashes[at])
    signature = np.empty(permutations.shape[1], np.uint32)
    _find_least(mixed, permutations, signature)
    return np.asarray(signature)


def _mix_32(value: int) -> int:
    """MurmurHash3's finalizer."""
    first, second = 0x85EBCA6B, 0xC2B2AE35
    value = (value ^ value >> 16) * first
    value = (value ^ value >> 13) * second
    return value ^ value >> 16


def _find_least(hashes: NDArray[np.uint32], permutations: NDArray[np.uint32], signature: NDArray[np.uint32]) -> None:
    for number in range(permutations.shape[1]):
        factor, offset, least = permutations[0, number], permutations[1, number], 0xFFFFFFFF
        for at in range(hashes.shape[0]):
            least = min(least, hashes[at] * factor + offset)
        signature[number] = least
