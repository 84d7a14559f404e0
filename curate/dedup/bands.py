"""LSH: documents whose signatures agree on a whole band share a bucket, and are candidates for an exact check."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.curate.dedup.shingles import mix

PERMUTATIONS = 128
CROWDED = 128  # the most documents in a bucket whose pairs are checked one by one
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


def shared_buckets(hashes: NDArray[np.uint64], documents: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """Yield the sorted documents of each bucket that has several."""
    order = np.lexsort((documents, hashes))
    hashes, documents = hashes[order], documents[order]
    edges = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1], [True]]))
    for bucket in np.flatnonzero(np.diff(edges) > 1):
        yield documents[edges[bucket] : edges[bucket + 1]]
