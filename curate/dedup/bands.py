"""LSH: documents whose signatures agree on a whole band share a bucket, and are candidates for an exact check."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.curate.dedup.shingles import mix

PERMUTATIONS = 128
CROWDED = 128  # the most documents in a bucket whose pairs are compared one by one
_MAX_MISS = 1.5e-4


class Banding(NamedTuple):
    bands: int
    rows: int

    def miss_chance(self, similarity: float) -> float:
        """Return the chance that a pair this similar shares no bucket."""
        return (1 - similarity**self.rows) ** self.bands


def choose_banding(threshold: float) -> Banding:
    """Take the longest bands that miss about one pair in 10,000 at the threshold.

    datasketch's own choice weighs misses against false candidates, and finds 31% of the pairs at 0.9.
    Here a false candidate only costs a check.

    >>> choose_banding(0.9)
    Banding(bands=16, rows=8)
    """
    choices = (Banding(PERMUTATIONS // rows, rows) for rows in range(PERMUTATIONS, 0, -1))
    return next(banding for banding in choices if banding.miss_chance(threshold) <= _MAX_MISS)


def band_hashes(signatures: NDArray[np.uint32], banding: Banding) -> NDArray[np.uint64]:
    """Map [document, permutation] to [document, band]. Each band hashes into buckets of its own."""
    values = signatures[:, : banding.bands * banding.rows].reshape(len(signatures), *banding)
    hashes = mix(np.arange(1, banding.bands + 1, dtype=np.uint64))
    for row in range(banding.rows):
        hashes = mix(hashes ^ values[:, :, row])
    return hashes


def bucket_sizes(buckets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the size of each row's bucket. Here and below, the rows are sorted by bucket."""
    return np.searchsorted(buckets, buckets, "right") - np.searchsorted(buckets, buckets, "left")


def link_buckets(buckets: NDArray[np.int64], texts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pair each text with the next one in its bucket."""
    has_next = buckets[:-1] == buckets[1:]
    return texts[:-1][has_next], texts[1:][has_next]


def has_likely_match(buckets: NDArray[np.int64], sketches: NDArray[np.uint8], threshold: float) -> NDArray[np.bool_]:
    """Tell for each row whether its sketch is near enough to another of its bucket that the two may match.

    A sketch is the low byte of each value of a signature.
    """
    is_likely, needed = np.zeros(len(buckets), bool), least_hits(PERMUTATIONS, threshold)
    rows = np.arange(len(buckets))
    for distance in itertools.count(1):
        rows = rows[rows + distance < len(buckets)]
        rows = rows[buckets[rows] == buckets[rows + distance]]
        if not len(rows):
            break
        undecided = rows[~(is_likely[rows] & is_likely[rows + distance])]
        near = undecided[np.count_nonzero(sketches[undecided] == sketches[undecided + distance], axis=1) >= needed]
        is_likely[near] = is_likely[near + distance] = True
    return is_likely


@functools.cache
def least_hits(tries: int, threshold: float) -> int:
    """Return how many of its lowest hashes a text shares with a match, in all but one case in a million.

    >>> least_hits(128, 0.9)
    97
    """
    chances = (math.comb(tries, hits) * threshold**hits * (1 - threshold) ** (tries - hits) for hits in range(tries))
    return max(sum(at_most <= 1e-6 for at_most in itertools.accumulate(chances)), 1)
