"""Finds the runs of words that a text shares with a benchmark, and cuts them out.

A run is compared as its caseless letters and digits alone. So "well-known", "Well Known" and "wellknown" are alike,
and so are "don't" and "do n't". In the text, a run must start and end at the edge of a word.
"""

import functools
import io
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from webtext.curate.dedup.shingles import mix
from webtext.curate.text.repair import repair
from webtext.curate.text.words import WORD_LENGTHS, caseless

Hashes = NDArray[np.uint64]
Places = NDArray[np.intp]

_BASE = 0x9E3779B97F4A7C15  # odd, so it has an inverse modulo 2**64
_WORD = 30  # the weight of a word. A character of a script without spaces weighs its share of one.
_LETTER = 255  # of a spaced script, in the table of weights
_CANDIDATES_AT_ONCE = 20_000
_LOOSE_END = regex.compile(r"[\p{P}--[\p{Ps}\p{Pi}]]*", regex.V1)
_LOOSE_START = regex.compile(r"(?r)[\p{Ps}\p{Pi}\"']*")


class Hit(NamedTuple):
    start: int  # in the text
    end: int
    benchmark: str


class _Letters:
    """A text's caseless letters and digits, where its words lie among them, and a hash of any stretch."""

    def __init__(self, text: str) -> None:
        folded = caseless(text)
        codes = np.frombuffer(folded.encode("utf-32-le", "surrogatepass"), np.uint32)
        weights = _weights()[codes]
        self.places: Places = np.flatnonzero(weights)  # of each letter in the text
        weights = weights[self.places]
        spaced = weights == _LETTER
        opens = np.ones(len(weights), bool)
        opens[1:] = (np.diff(self.places) > 1) | ~(spaced[1:] & spaced[:-1])
        self.is_edge = np.append(opens, True)
        self.edges: Places = np.flatnonzero(self.is_edge)  # each word's start, and then the end of the last
        self.weight = np.concatenate([[0], np.cumsum(np.where(spaced, _WORD, weights)[opens], dtype=np.int64)])

        count = len(self.places)
        summands = mix(codes[self.places].astype(np.uint64)) * _powers(_BASE, count)
        self._sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(summands)])
        self._inverses = _powers(pow(_BASE, -1, 1 << 64), count)
        if len(folded) != len(text):  # as when ß becomes ss
            self.places = np.repeat(np.arange(len(text)), [len(caseless(letter)) for letter in text])[self.places]

    def hashes(self, starts: Places, ends: Places) -> Hashes:
        return np.asarray((self._sums[ends] - self._sums[starts]) * self._inverses[starts])

    def runs(self, words: int) -> tuple[Places, Places]:
        """Return the start and the end of every run of this many words."""
        last = np.searchsorted(self.weight, self.weight + words * _WORD)
        whole = last < len(self.edges)
        return self.edges[whole], self.edges[last[whole]]


@dataclass(frozen=True)
class RunIndex:
    """Runs differ in length, so their opening letters are looked up first, and tell which lengths to try."""

    words: int  # in a run, which so has at least this many letters
    names: list[str]
    passages: NDArray[np.int64]  # [benchmark, 2]: all of them, and those too short to hold a run
    openings: Hashes  # sorted
    lengths: NDArray[np.uint64]  # [opening], in letters
    runs: Hashes  # sorted
    owners: NDArray[np.uint64]  # [run], the benchmark's number

    @classmethod
    def build(cls, benchmarks: Mapping[str, Iterable[str]], words: int = 13) -> "RunIndex":
        openings, runs = [np.empty((2, 0), np.uint64)], [np.empty((2, 0), np.uint64)]
        passages = np.zeros((len(benchmarks), 2), np.int64)
        for owner, texts in enumerate(benchmarks.values()):
            for text in texts:
                letters = _Letters(repair(text))
                starts, ends = letters.runs(words)
                passages[owner] += 1, not len(starts)
                openings.append(np.stack([letters.hashes(starts, starts + words), (ends - starts).astype(np.uint64)]))
                runs.append(np.stack([letters.hashes(starts, ends), np.full(len(starts), owner, np.uint64)]))
        return cls(words, list(benchmarks), passages, *_distinct(openings), *_distinct(runs))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        for value in vars(self).values():
            np.save(file, np.asarray(value), allow_pickle=False)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "RunIndex":
        file = io.BytesIO(data)
        words, names, *arrays = (np.load(file) for _ in cls.__dataclass_fields__)
        return cls(int(words), names.tolist(), *arrays)

    def find(self, text: str) -> list[Hit]:
        """Return the stretches of the text that each benchmark's runs cover, in order."""
        letters, hits = _Letters(text), []
        starts = letters.edges[letters.edges + self.words <= len(letters.places)]
        parts = np.array_split(starts, len(starts) // _CANDIDATES_AT_ONCE + 1)
        matches = [self._match(letters, part) for part in parts]
        starts, ends, owners = np.concatenate(matches, axis=1)
        for owner in np.unique(owners):
            spans = zip(letters.places[starts[owners == owner]], letters.places[ends[owners == owner] - 1], strict=True)
            hits += [Hit(int(start), int(last) + 1, self.names[owner]) for start, last in _merge(spans, int.__ge__)]
        return sorted(hits)

    def _match(self, letters: _Letters, starts: Places) -> Places:
        which, rows = _look_up(self.openings, letters.hashes(starts, starts + self.words))
        starts = starts[which]
        ends = starts + self.lengths[rows].astype(np.intp)
        fits = (ends < len(letters.is_edge)) & letters.is_edge.take(ends, mode="clip")
        starts, ends = starts[fits], ends[fits]
        which, rows = _look_up(self.runs, letters.hashes(starts, ends))
        return np.stack([starts[which], ends[which], self.owners[rows].astype(np.intp)])

    def cut(self, text: str) -> tuple[str, int, list[str]]:
        """Remove every shared run, and what lies between two if it is shorter than a run: that is the same passage.

        Return what is left, the number of cuts, and the benchmarks that were found.
        """
        cuts, benchmarks = 0, set[str]()
        while hits := self.find(text):  # a cut can bring the two halves of a run together
            edges = [0]

            def is_joined(end: int, start: int, text: str = text) -> bool:
                return not len(_Letters(text[end:start]).runs(self.words)[0])

            for start, end in _merge((hit[:2] for hit in hits), is_joined):
                before, after = _LOOSE_START.match(text, edges[-1], start), _LOOSE_END.match(text, end)
                edges += before.start() if before else start, after.end() if after else end
            kept = (text[start:end].strip() for start, end in zip(edges[::2], [*edges[1::2], None], strict=True))
            text, cuts = "\n".join(filter(None, kept)), cuts + len(edges) // 2
            benchmarks.update(hit.benchmark for hit in hits)
        return text, cuts, sorted(benchmarks)


def _merge(spans: Iterable[tuple[int, int]], is_joined: Callable[[int, int], bool]) -> Iterator[tuple[int, int]]:
    """`spans` are in the order of their starts. `is_joined` is asked of one's end and the next one's start."""
    spans = ((int(start), int(end)) for start, end in spans)
    first, last = next(spans)
    for start, end in spans:
        if not is_joined(last, start):
            yield first, last
            first = start
        last = max(last, end)
    yield first, last


def _look_up(table: Hashes, wanted: Hashes) -> tuple[Places, Places]:
    """Return every pair of an index into `wanted` and a row of `table` that hold the same."""
    first = np.searchsorted(table, wanted)
    present = np.flatnonzero(table.take(first, mode="clip") == wanted) if len(table) else first[:0]
    counts = np.searchsorted(table, wanted[present], "right") - first[present]
    which = np.repeat(present, counts)
    return which, first[which] + np.arange(len(which)) - np.repeat(np.cumsum(counts) - counts, counts)


def _distinct(parts: list[Hashes]) -> tuple[Hashes, Hashes]:
    pairs = np.concatenate(parts, axis=1)
    pairs = pairs[:, np.lexsort(pairs[::-1])]
    is_new = np.append(True, (pairs[:, 1:] != pairs[:, :-1]).any(axis=0))[: pairs.shape[1]]
    return pairs[0, is_new], pairs[1, is_new]


def _powers(base: int, count: int) -> Hashes:
    return np.full(count, base, np.uint64).cumprod(dtype=np.uint64)


@functools.cache
def _weights() -> NDArray[np.uint8]:
    """0 for what is neither letter, mark nor digit."""
    weights = np.zeros(sys.maxunicode + 1, np.uint8)
    everything = np.arange(len(weights), dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    scripts = ((script, _WORD // length) for script, length in WORD_LENGTHS.items())
    for script, weight in itertools.chain([(r"\p{L}\p{M}\p{N}", _LETTER)], scripts):
        for run in regex.finditer(f"[{script}]+", everything):
            weights[run.start() : run.end()] = weight
    return weights
