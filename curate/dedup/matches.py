"""The exact check of candidates, which finds enough matches to join each group."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from webtext.curate.dedup.shingles import Shingles, jaccard

_REMEMBERED_PAIRS = 500_000
_NEAREST_MISSES = 3


class Match(NamedTuple):
    first: int
    second: int
    similarity: float


class NearestMisses:
    """The few checked pairs that came closest to the threshold without reaching it."""

    def __init__(self) -> None:
        self.pairs: list[Match] = []  # the closest first

    def add(self, pair: Match) -> None:
        if pair not in self.pairs:
            bisect.insort(self.pairs, pair, key=lambda other: (-other.similarity, other))
            del self.pairs[_NEAREST_MISSES:]


def find_matches(
    sets: Iterable[Sequence[int]],
    load: Callable[[int], Shingles],
    threshold: float,
    missed: Callable[[Match], None] = lambda _: None,
) -> Iterator[Match]:
    """Check each pair of each set, unless earlier matches have already joined the two."""
    parents: dict[int, int] = {}
    unlike: set[tuple[int, int]] = set()  # the same pair comes up in several bands

    def root(document: int) -> int:
        while (parent := parents.get(document, document)) != document:
            parents[document] = document = parents.get(parent, parent)
        return document

    for documents in sets:
        if len(unlike) > _REMEMBERED_PAIRS:
            unlike.clear()
        groups = len({root(document) for document in documents})
        for pair in itertools.combinations(documents, 2):
            if groups == 1:
                break
            if pair in unlike or root(pair[0]) == root(pair[1]):
                continue
            similarity = jaccard(load(pair[0]), load(pair[1]))
            if similarity >= threshold:
                parents[root(pair[1])] = root(pair[0])
                groups -= 1
                yield Match(*pair, similarity)
            else:
                unlike.add(pair)
                missed(Match(*pair, similarity))
