"""The ledger's `uncut`, by which a document that lost paragraphs can still be compared as it was before.

It is the hashes of the 5-grams that only one of the two versions has, as little-endian u64 in base64.
"""

import base64

import numpy as np

from webtext.curate.dedup.shingles import Shingles, shingles


def difference(before: str, after: str, uncut: str | None = None) -> str | None:
    """`uncut` is that of `before`, if it was cut already."""
    changed = np.setxor1d(restored(shingles(before), uncut), shingles(after), assume_unique=True)
    return base64.b64encode(changed.astype("<u8").tobytes()).decode() or None


def restored(stored: Shingles, uncut: str | None) -> Shingles:
    return np.setxor1d(stored, np.frombuffer(base64.b64decode(uncut), "<u8"), assume_unique=True) if uncut else stored


def versions(text: str, *uncut: str | None) -> list[Shingles]:
    """Return the shingles of a text as it is stored, and as it was before any cut. One without words is left out."""
    stored = shingles(text)
    return [version for version in (stored, *(restored(stored, each) for each in uncut if each)) if len(version)]
