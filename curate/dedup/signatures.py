"""MinHash signatures, by datasketch's affine32 scheme. A new threshold reuses them."""

import numpy as np
from numpy.typing import NDArray

from webtext.curate.compiled import unless_compiled
from webtext.curate.dedup import loops
from webtext.curate.dedup.bands import PERMUTATIONS
from webtext.curate.dedup.shingles import Shingles

_BATCH = 2048  # rows of datasketch's [shingle, permutation] matrix
# The factors and the offsets, as datasketch draws them with its default seed. An odd factor maps one to one.
_DRAWS = np.random.RandomState(1)
_FACTORS = _DRAWS.randint(0, 1 << 31, PERMUTATIONS, np.uint32) << 1 | 1
_FACTORS_AND_OFFSETS = np.stack([_FACTORS, _DRAWS.randint(0, 1 << 32, PERMUTATIONS, np.uint32)])


def signature(shingles: Shingles) -> NDArray[np.uint32]:
    return _min_hash(shingles.astype(np.uint32), _FACTORS_AND_OFFSETS)


@unless_compiled(loops.min_hash)
def _min_hash(hashes: NDArray[np.uint32], permutations: NDArray[np.uint32]) -> NDArray[np.uint32]:
    from datasketch import MinHash  # which takes a second

    sketch = MinHash(PERMUTATIONS, hashfunc=int, permutations=permutations, scheme="affine32")
    for start in range(0, len(hashes), _BATCH):
        sketch.update_batch(hashes[start : start + _BATCH].tolist())
    return np.asarray(sketch.hashvalues)
