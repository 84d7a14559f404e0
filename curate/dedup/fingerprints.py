"""What is kept of a text that we do not store, to know its copies by. The text cannot be read back from it.

A fingerprint is little-endian. It has the number of 5-grams as u32, with `is_notice` as the top bit; the anchors, which
are the low 32 bits of the lowest hashes of at most one 5-gram in eight; and the text's parities.
"""

import base64
import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from webtext.curate.dedup.bands import least_hits
from webtext.curate.dedup.parities import differing_bits, most_differences, parities
from webtext.curate.dedup.shingles import Shingles

_ANCHORS = 16
_NOTICE = 1 << 31
_LEAST_CONTAINED = 40  # 5-grams. A shorter text stands in many that are no copies.
_CONTAINED_SHARE = 0.95  # the rest allows for the seams of a cut
_COMMON = 64  # fingerprints that have one anchor


class Fingerprint(NamedTuple):
    size: int
    anchors: NDArray[np.uint32]
    parities: NDArray[np.uint64]
    is_notice: bool = False  # then a text that only contains it is no copy

    @classmethod
    def of(cls, shingles: Shingles) -> "Fingerprint":
        size = len(shingles)
        bits = max(1 << (min(2 * size, size + 512) - 1).bit_length(), 64)
        return cls(size, shingles[: _anchor_count(size)].astype("<u4"), parities(shingles, bits))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Fingerprint":
        is_notice, size = divmod(int.from_bytes(data[:4], "little"), _NOTICE)
        count = _anchor_count(size)
        anchors, bits = np.frombuffer(data, "<u4", count, 4), np.frombuffer(data[4 + 4 * count :], "<u8")
        return cls(size, anchors, bits, bool(is_notice))

    def to_bytes(self) -> bytes:
        head = self.size + (_NOTICE if self.is_notice else 0)
        return head.to_bytes(4, "little") + self.anchors.tobytes() + self.parities.tobytes()


def for_ledger(shingles: Shingles) -> str | None:
    """A text without words has none."""
    return base64.b64encode(Fingerprint.of(shingles).to_bytes()).decode() if len(shingles) else None


def from_ledger(stored: str) -> Fingerprint:
    return Fingerprint.from_bytes(base64.b64decode(stored))


class FingerprintIndex:
    """Tells whether a text copies any of these: matches it, or contains it. If in doubt, it says yes."""

    def __init__(self, fingerprints: pa.ChunkedArray, threshold: float) -> None:
        self._fingerprints, self._threshold = fingerprints, threshold
        self._sizes, anchors = _heads(fingerprints)
        counts = _anchor_count(self._sizes)
        is_used = np.arange(_ANCHORS) < counts[:, None]
        needed = np.array([least_hits(count, threshold) for count in range(_ANCHORS + 1)], np.int8)[counts]

        # An anchor in a site's footer would propose all its pages. All but one of the needed anchors can be left out.
        ordered = anchors[is_used]
        ordered.sort()
        common = np.unique(ordered[_COMMON:][ordered[_COMMON:] == ordered[:-_COMMON]])
        del ordered
        self._least_hits = needed.copy()
        for column in range(_ANCHORS):
            is_left_out = is_used[:, column] & (self._least_hits > 1) & np.isin(anchors[:, column], common)
            is_used[is_left_out, column] = False
            self._least_hits -= is_left_out

        self._entries = np.empty(is_used.sum(), np.uint64)  # an anchor, and then the number of its fingerprint
        ends = np.cumsum(is_used.sum(axis=0))
        for column, end in enumerate(ends):
            rows = np.flatnonzero(is_used[:, column]).astype(np.uint64)
            self._entries[end - len(rows) : end] = anchors[rows, column].astype(np.uint64) << 32 | rows
        self._entries.sort()

    def __len__(self) -> int:
        return len(self._fingerprints)

    def has_original_of(self, shingles: Shingles) -> bool:
        hashes = shingles.astype(np.uint32)
        if not len(candidates := self._candidates(hashes)):
            return False
        text = Fingerprint.of(shingles)
        return any(
            self._matches(original, text, hashes) or _is_inside(original, text, hashes)
            for original in map(self._fingerprint, candidates.tolist())
        )

    def has_match_of(self, text: Fingerprint) -> bool:
        """Without the text itself, what it contains cannot be told."""
        originals = map(self._fingerprint, self._candidates(text.anchors).tolist())
        return any(self._matches(original, text, text.anchors) for original in originals)

    def _fingerprint(self, number: int) -> Fingerprint:
        return Fingerprint.from_bytes(self._fingerprints[number].as_py())

    def _candidates(self, hashes: NDArray[np.uint32]) -> NDArray[np.intp]:
        """The one with the most anchors in the text comes first."""
        lowest = np.sort(hashes).astype(np.uint64) << 32
        starts, ends = np.searchsorted(self._entries, lowest), np.searchsorted(self._entries, lowest | 0xFFFFFFFF)
        if not len(shared := np.flatnonzero(ends > starts)):
            return shared
        entries = np.concatenate([self._entries[starts[hit] : ends[hit]] for hit in shared])
        numbers, hits = np.unique(entries.astype(np.uint32), return_counts=True)
        is_enough = hits >= self._least_hits[numbers]
        return numbers[is_enough][np.argsort(-hits[is_enough], kind="stable")].astype(np.intp)

    def _matches(self, original: Fingerprint, text: Fingerprint, hashes: NDArray[np.uint32]) -> bool:
        allowed = most_differences(original.size + text.size, self._threshold)
        if abs(original.size - text.size) > allowed or not _may_differ_by(original, text, allowed):
            return False
        return _anchors_in(original, hashes) >= least_hits(len(original.anchors), self._threshold)


def _is_inside(original: Fingerprint, text: Fingerprint, hashes: NDArray[np.uint32]) -> bool:
    if original.is_notice or not _LEAST_CONTAINED <= original.size < text.size:
        return False
    needed = min(len(original.anchors), _ANCHORS - 1)
    allowed = text.size - original.size + 2 * (1 - _CONTAINED_SHARE) * original.size
    return _may_differ_by(original, text, allowed) and _anchors_in(original, hashes) >= needed


def _anchors_in(original: Fingerprint, hashes: NDArray[np.uint32]) -> int:
    return int((original.anchors[:, None] == hashes).any(axis=1).sum())


def _may_differ_by(first: Fingerprint, second: Fingerprint, shingles: float) -> bool:
    """Many differences cancel each other, so fewer bits are allowed then: their mean and five deviations."""
    words = min(len(first.parities), len(second.parities))
    folded = (np.bitwise_xor.reduce(each.parities.reshape(-1, words)) for each in (first, second))
    bits = 64 * words
    expected = bits / 2 * (1 - math.exp(-2 * shingles / bits))
    return bool(differing_bits(*folded) <= min(shingles, expected + 2.5 * math.sqrt(bits)))


def _anchor_count(size: Any) -> Any:
    return np.minimum((size + 7) // 8, _ANCHORS)


def _heads(fingerprints: pa.ChunkedArray) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """Return the sizes, and a row of anchors for each. What follows the last anchor of a row has no meaning."""
    heads, done = np.empty((len(fingerprints), 1 + _ANCHORS), np.uint32), 0
    for chunk in filter(len, fingerprints.chunks):
        _, offsets, data = chunk.buffers()
        starts = np.frombuffer(offsets, np.int32)[chunk.offset : chunk.offset + len(chunk)] // 4
        words = np.frombuffer(data, "<u4", len(data) // 4)
        heads[done : done + len(chunk)] = words.take(starts[:, None] + np.arange(1 + _ANCHORS), mode="clip")
        done += len(chunk)
    return heads[:, 0].astype(np.int64) % _NOTICE, heads[:, 1:]
