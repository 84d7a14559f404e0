"""Decides which documents of a group stay: in their order, one is dropped only if it matches one that is kept."""

import bisect
import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.curate.dedup.parities import differing_bits, most_differences, parities
from webtext.curate.dedup.shingles import Shingles, jaccard

Load = Callable[[int], Shingles]

_FEW = 16  # documents, which are simply compared with each other
_SCAN = 4  # how many times quicker it is to scan a sketch than to look one up
_SAMPLED_DOCUMENTS = 512
_SAMPLED_SHINGLES = 4_000_000


class Match(NamedTuple):
    first: int
    second: int
    similarity: float


class NearestMisses:
    """The few compared pairs that came closest to the threshold without reaching it."""

    KEPT = 3

    def __init__(self, name_of: Callable[[int], str]) -> None:
        self._name_of = name_of
        self.pairs: list[tuple[str, str, float]] = []  # the closest first

    def add(self, miss: Match) -> None:
        pair = self._name_of(miss.first), self._name_of(miss.second), miss.similarity
        bisect.insort(self.pairs, pair, key=lambda other: (-other[2], other))
        del self.pairs[self.KEPT :]


def find_duplicates(
    documents: Sequence[int], load: Load, threshold: float, missed: Callable[[Match], None] = lambda _: None
) -> Iterator[Match]:
    """Yield each dropped document as `second`, with the first kept one that it matches."""
    kept = Kept(documents, load, threshold)
    for place in range(len(documents)):
        for pair in kept.compare(place):
            if pair.similarity >= threshold:
                yield pair
                break
            missed(pair)
        else:
            kept.add(place)


class Kept:
    """Some of these documents, which are named by their place."""

    def __init__(self, documents: Sequence[int], load: Load, threshold: float) -> None:
        self._documents, self._load = documents, load
        self._index = _Prefixes(documents, load, threshold) if len(documents) > _FEW else _Everyone()

    def add(self, place: int) -> None:
        self._index.add(place)

    def compare(self, place: int) -> Iterator[Match]:
        """Compare a document with all kept ones that it may match. No match is left out."""
        document = self._documents[place]
        for other in (self._documents[candidate] for candidate in self._index.candidates(place)):
            yield Match(other, document, jaccard(self._load(other), self._load(document)))


class _Everyone:
    def __init__(self) -> None:
        self._places: list[int] = []

    def add(self, place: int) -> None:
        self._places.append(place)

    def candidates(self, place: int) -> list[int]:
        return self._places


class _Prefixes:
    """The prefix filter of Bayardo, Ma and Srikant, by which the copies of a template need not all meet.

    Order each text's shingles, the rarest first. If two texts match, the first shingle that they share is in the short
    prefix of the smaller text and in the long prefix of the other. A template's own shingles are in few of those.
    """

    def __init__(self, documents: Sequence[int], load: Load, threshold: float) -> None:
        self._threshold = threshold
        common, counts, usual_size = _frequencies(documents, load)
        bits = 64 * math.ceil(usual_size / 32)
        self._sizes = np.empty(len(documents), np.int64)
        self._parities = np.empty((len(documents), bits // 64), np.uint64)
        prefixes, lengths, in_short = array("Q"), array("q"), array("b")
        for place, shingles in enumerate(map(load, documents)):
            self._sizes[place], self._parities[place] = len(shingles), parities(shingles, bits)
            nearest = np.searchsorted(common, shingles)
            rarest_first = np.argsort(np.where(common[nearest] == shingles, counts[nearest], 0), kind="stable")
            long, short = (_prefix(len(shingles), share) for share in (threshold, 2 * threshold / (1 + threshold)))
            prefixes.frombytes(shingles[rarest_first[:long]].tobytes())
            in_short.frombytes((np.arange(long) < short).tobytes())
            lengths.append(long)

        shingles, is_short = np.frombuffer(prefixes, np.uint64), np.frombuffer(in_short, bool)
        ordered = np.sort(shingles)
        is_useful = np.isin(shingles, np.intersect1d(ordered[1:][ordered[1:] == ordered[:-1]], shingles[is_short]))
        self._shingles, self._is_short = shingles[is_useful], is_short[is_useful]
        self._starts = np.searchsorted(np.flatnonzero(is_useful), np.concatenate([[0], np.cumsum(lengths)]))
        self._with_long: dict[int, array[int]] = defaultdict(lambda: array("q"))  # the kept ones, by shingle
        self._with_short: dict[int, array[int]] = defaultdict(lambda: array("q"))
        # The kept ones are numbered as they come, and each word of their parities lies in a row, to be scanned at once.
        self._kept = 0
        self._kept_places = np.empty(len(documents), np.int64)
        self._kept_parities = np.empty_like(self._parities, order="F")

    def add(self, place: int) -> None:
        for shingle, is_short in self._prefix_of(place):
            self._with_long[shingle].append(self._kept)
            if is_short:
                self._with_short[shingle].append(self._kept)
        self._kept_places[self._kept], self._kept_parities[self._kept] = place, self._parities[place]
        self._kept += 1

    def candidates(self, place: int) -> list[int]:
        holders = (
            (self._with_long if short else self._with_short).get(shingle) for shingle, short in self._prefix_of(place)
        )
        if not (lists := list(filter(None, holders))):
            return []
        # Where no shingle is rare, it is quicker to try the parities of all.
        tried = slice(self._kept) if _SCAN * sum(map(len, lists)) > self._kept else np.unique(np.concatenate(lists))
        size, bits = self._sizes[place], differing_bits(self._kept_parities[tried], self._parities[place])
        near = np.flatnonzero(bits <= int(most_differences(size + size / self._threshold, self._threshold)))
        others = self._kept_places[tried][near]
        allowed = most_differences(self._sizes[others] + size, self._threshold)
        return list(others[(bits[near] <= allowed) & (abs(self._sizes[others] - size) <= allowed)].tolist())

    def _prefix_of(self, place: int) -> Iterator[tuple[int, bool]]:
        part = slice(self._starts[place], self._starts[place + 1])
        return zip(self._shingles[part].tolist(), self._is_short[part].tolist(), strict=True)


def _prefix(size: int, shared: float) -> int:
    """Return how many shingles must hold one of those that a text shares, if it shares this part of them."""
    return size - math.ceil(shared * size - 1e-6) + 1


def _frequencies(documents: Sequence[int], load: Load) -> tuple[Shingles, NDArray[np.int64], float]:
    """Return the shingles that a sample repeats, their counts, and its median size. A poor sample only costs time."""
    sample, size = [], 0
    for document in documents[:: math.ceil(len(documents) / _SAMPLED_DOCUMENTS)]:
        sample.append(load(document))
        if (size := size + len(sample[-1])) > _SAMPLED_SHINGLES:
            break
    shingles, counts = np.unique(np.concatenate(sample), return_counts=True)
    last = np.uint64(2**64 - 1)  # so that every search ends inside the array
    median = float(np.median([len(text) for text in sample]))
    return np.append(shingles[counts > 1], last), np.append(counts[counts > 1], 0), median
