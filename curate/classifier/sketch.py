"""A sketch of a text, which takes the same short time however long the text is. A change needs a new format version."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.core.arrays import distinct

BUCKETS = 1 << 20

_SLICES, _SLICE_CHARACTERS = 4, 1500
_OPENINGS = np.array([(1 << 8 * width) - 1 for width in (3, 5, 8)], np.uint64)  # masks of the first bytes of a word
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # for Fibonacci hashing
_THREE_BYTES = 0xE0  # from this lead byte on; scripts without spaces are among these characters

_SHAPE_BYTES = 16_000
_CLASSES = (b"0123456789", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", b" ", b".", b",", b"!", b"?", b"\"'", b"$%", b"|", b":", b"-")
_CLASS_OF = np.array([[byte in members for members in _CLASSES] for byte in range(256)], np.float64)
_LONG_LINES = np.array([40, 100, 250, 600])
_ENDS_SENTENCE = np.isin(np.arange(256), list(b".?!\"'\x9d"))  # 9d ends a closing quotation mark


class Sketch(NamedTuple):
    buckets: NDArray[np.int32]  # distinct, and in order
    shape: NDArray[np.float64] = np.zeros(0)


def sketch(text: str) -> Sketch:
    buckets, of_words = _word_openings(excerpt(text, _SLICES, _SLICE_CHARACTERS))
    return Sketch(buckets, np.array([*_layout(text), *of_words]))


def excerpt(text: str, slices: int, characters: int) -> str:
    """Join slices that are spread over the text."""
    if len(text) <= slices * characters:
        return text
    starts = (number * (len(text) - characters) // slices for number in range(slices))
    return " ".join(text[start : start + characters] for start in starts)


def _word_openings(text: str) -> tuple[NDArray[np.int32], list[float]]:
    """Hash the first 3, 5 and 8 bytes from the start of each word. After a short word they reach into the next.

    Also return the shares of distinct hashes and of short words, both of which are low in a list of keywords.
    """
    data = b" " + text.encode(errors="replace").lower().replace(b"\n", b" ") + b" " * 8
    codes = np.frombuffer(data, np.uint8)[:-8]
    starts = np.flatnonzero((codes[:-1] == ord(" ")) | (codes[1:] >= _THREE_BYTES)) + 1
    eight_bytes: NDArray[np.uint64] = np.ndarray(len(codes), "<u8", data, strides=(1,))
    hashes = (eight_bytes[starts] & _OPENINGS[:, None]) * _GOLDEN_RATIO
    buckets = distinct((hashes.ravel() >> np.uint64(44)).astype(np.int32))
    short_words = np.count_nonzero(starts[1:] - starts[:-1] <= 4)
    return buckets, [len(buckets) / max(hashes.size, 1), short_words / max(len(starts), 1)]


def _layout(text: str) -> list[float]:
    """Figures that tell prose from lists and tables: square roots of shares, and logarithms of sizes."""
    data = text[:_SHAPE_BYTES].encode(errors="replace")[:_SHAPE_BYTES]
    lines = list(filter(None, data.split(b"\n"))) or [b" "]
    codes = np.frombuffer(b"".join(lines), np.uint8)
    lengths = np.fromiter(map(len, lines), np.int64, len(lines))
    is_finished = _ENDS_SENTENCE[codes[np.cumsum(lengths) - 1]]
    finished_bytes, repeated_bytes = int(lengths @ is_finished), len(codes) - sum(map(len, set(lines)))
    counts = [
        *(np.bincount(codes, minlength=256) @ _CLASS_OF).tolist(),
        *(lengths @ (lengths[:, None] > _LONG_LINES)).tolist(),
        finished_bytes,
        repeated_bytes,
        len(lines),
    ]
    shares = [count / len(codes) for count in counts] + [np.count_nonzero(is_finished) / len(lines)]
    return [*map(math.sqrt, shares), math.log1p(len(codes)), math.log1p(finished_bytes)]
