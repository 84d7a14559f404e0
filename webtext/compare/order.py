"""The order of a run's text, such that what two corpora share comes at the same step in both.

One shuffle of each corpus would not do: a single document more moves all the others. Here documents are cut into pieces
of one sequence, and each piece draws its own time in the run and its own rank, from its document's name. A block of
sequences takes the best-ranked pieces of its time. This is one-permutation hashing (Li, Owen and Zhang, 2012).
"""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webtext.compare.folds import Hashes, uniform
from webtext.curate.dedup.shingles import mix

_BLOCK = 16  # sequences. Only one piece of each block is cut short, so short documents are hardly favoured.

_Piece = tuple[int, int]  # where it starts among the tokens, and how many it has


def arrange(
    tokens: NDArray[Any], keys: Hashes, lengths: NDArray[np.int64], rows: int, width: int, seed: int
) -> Iterator[NDArray[Any]]:
    """Yield `rows` sequences of `width` tokens, a block at a time. `tokens` holds the documents end to end.

    Nothing comes twice before all has come once, but for a last part that fills no sequence.
    """
    counts = -(-lengths // width)
    numbers = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)  # of each piece in its document
    starts = np.repeat(lengths.cumsum() - lengths, counts) + numbers * width
    pieces = np.stack([starts, np.minimum(np.repeat(lengths, counts) - numbers * width, width)], axis=1)
    names = mix(np.repeat(keys, counts) + numbers.astype(np.uint64))
    per_epoch = len(tokens) // width
    for epoch, first in enumerate(range(0, rows, per_epoch)):
        times, ranks = (uniform(names, purpose, seed, epoch) for purpose in ("time", "rank"))
        for block in _blocks(pieces, times, ranks, min(per_epoch, rows - first), width):
            block.sort(key=lambda piece: piece[1] < width)  # so that a whole piece is a whole sequence
            yield np.concatenate([tokens[start : start + size] for start, size in block]).reshape(-1, width)


def _blocks(
    pieces: NDArray[np.int64], times: NDArray[np.float64], ranks: NDArray[np.float64], rows: int, width: int
) -> Iterator[list[_Piece]]:
    rooms = [min(_BLOCK, rows - first) * width for first in range(0, rows, _BLOCK)]
    homes = (times * rows).astype(np.int64) // _BLOCK
    order = np.lexsort((ranks, homes))
    pieces, ranks, homes = pieces[order], ranks[order], homes[order]
    edges = np.searchsorted(homes, np.arange(len(rooms) + 1))
    ahead = np.concatenate([[0], pieces[:, 1].cumsum()])
    taken = np.clip(np.array(rooms)[homes] - (ahead[:-1] - ahead[edges[homes]]), 0, pieces[:, 1])

    # A block that is short of pieces fills up with what the others had no room for.
    rests = np.stack([pieces[:, 0] + taken, pieces[:, 1] - taken], axis=1)[np.argsort(ranks)]
    spare: deque[_Piece] = deque(map(tuple, rests[rests[:, 1] > 0].tolist()))
    for room, (first, end) in zip(rooms, itertools.pairwise(edges), strict=True):
        at_home = zip(pieces[first:end, 0].tolist(), taken[first:end].tolist(), strict=True)
        block = [(start, size) for start, size in at_home if size]
        room -= sum(size for _, size in block)
        while room:
            start, size = spare.popleft()
            if size > room:
                spare.appendleft((start + room, size - room))
            block.append((start, min(size, room)))
            room -= block[-1][1]
        yield block
