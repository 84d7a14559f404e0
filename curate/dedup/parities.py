"""A short sketch of a text that rules out most pairs that do not match, and never one that does.

Each shingle flips one bit, so two sketches differ in no more bits than their texts differ in shingles. This is the odd
sketch of Mitzenmacher, Pagh and Pham.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from webtext.curate.dedup.shingles import Shingles


def parities(shingles: Shingles, bits: int) -> NDArray[np.uint64]:
    """`bits` is a multiple of 64."""
    flips = np.bincount((shingles % np.uint64(bits)).astype(np.intp), minlength=bits)
    return np.packbits(flips & 1, bitorder="little").view("<u8")


def differing_bits(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> Any:
    return np.bitwise_count(first ^ second).sum(axis=-1, dtype=np.uint32)


def most_differences(sizes: Any, threshold: float) -> Any:
    """Return the most shingles that only one of two matching texts has. `sizes` is the sum of their shingles."""
    return sizes * (1 - threshold) / (1 + threshold) + 1e-6
