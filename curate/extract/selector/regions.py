"""The parts of a page around each block, over which its figures are summed, and the ways through the page's tree."""

import numpy as np

from webtext.curate.compiled import unless_compiled
from webtext.curate.extract.markup.outline import Outline
from webtext.curate.extract.selector import loops
from webtext.curate.extract.selector.columns import box_columns
from webtext.curate.extract.selector.loops import Array

_ANCESTORS = 5
_WINDOWS = np.array([(-1, 0), (1, 2), (-4, 0), (1, 5), (-12, 13), (-(1 << 30), 0), (1, 1 << 30)])
_FEWEST_CARDS = 3  # elements of one kind, as posts, comments and teasers are
# The regions come in this order: windows, ancestors, the card, the section, and all blocks with the same path.
ELEMENTS = slice(len(_WINDOWS), None)
NEAREST_ELEMENTS = [*range(len(_WINDOWS), len(_WINDOWS) + 3), -3, -2, -1]


class Regions:
    """`box` is the number of each block's element. Wrappers that hold the same blocks count as one, the outermost."""

    def __init__(self, outline: Outline, box: Array, is_heading: Array) -> None:
        self.starts, self.ends, outer, up, depth, path = box_columns(outline)
        self.outermost, self._is_outermost = outer, outer == np.arange(len(outer))
        self.depth, self.paths, self.element = depth[box], path[box], outer[box]
        self._count, index = len(box), np.arange(len(box))

        chain = [np.where(self.ends[self.element] - self.starts[self.element] > 1, self.element, up[self.element])]
        for _ in range(_ANCESTORS - 1):
            chain.append(up[chain[-1]])
        self.ancestors = np.array(chain)

        # A block's card is the nearest element around it that is one of several alike.
        alike = np.bincount(path, self._is_outermost & (self.ends - self.starts > 1))[path][self.ancestors]
        nearest = np.argmax(alike >= _FEWEST_CARDS, axis=0)
        self.cards_alike = alike[nearest, index]
        card = np.where(self.cards_alike >= _FEWEST_CARDS, self.ancestors[nearest, index], self.element)

        headings = np.flatnonzero(is_heading)
        borders, section = np.concatenate([[0], headings, [self._count]]), headings.searchsorted(index, "right")
        self.heading = borders[section]
        first, end = np.minimum(np.maximum(index + _WINDOWS.T[:, :, None], 0), self._count)
        self._first = np.concatenate([first, self.starts[self.ancestors], [self.starts[card], self.heading]])
        self._end = np.concatenate([end, self.ends[self.ancestors], [self.ends[card], borders[section + 1]]])

    def sums(self, amounts: Array) -> Array:
        """[amount, block] -> [amount, region, block]"""
        amounts = np.ascontiguousarray(amounts, float)
        return _sum_over_regions(amounts, self._first, self._end, self.paths, len(self.starts))

    def over_ancestors(self, values: Array) -> Array:
        """Give each block the sum of the values of all elements around it."""
        steps = np.bincount(self.starts, values, self._count + 1) - np.bincount(self.ends, values, self._count + 1)
        return steps.cumsum()[:-1]

    def bits_around(self, flags: Array, bits: int) -> Array:
        """[element] -> [bit, block]: how many of the elements around each block have that bit set."""
        flagged, width = np.flatnonzero(flags), self._count + 1
        bit, which = np.nonzero(flags[flagged] >> np.arange(bits)[:, None] & 1)
        opened, closed = (
            np.bincount(bit * width + ends[flagged[which]], minlength=bits * width) for ends in (self.starts, self.ends)
        )
        return np.asarray((opened - closed).reshape(bits, width).cumsum(axis=1)[:, :-1])

    def holding(self, block: int) -> Array:
        """Return which elements hold this block."""
        return np.asarray((self.starts <= block) & (block < self.ends))

    def ways_from(self, block: int) -> list[Array]:
        """Return the steps up the tree from this block and from each other to where they meet.

        Also return which blocks are like this one, and the share of the page's blocks in the element where they meet.
        """
        holders = self._is_outermost & self.holding(block)
        shared = self.over_ancestors(holders) - 1
        spans = (self.ends - self.starts)[holders][shared.astype(np.intp)] / self._count
        return [self.depth[block] - shared, self.depth - shared, self.paths == self.paths[block], spans]


@unless_compiled(loops.sum_over_regions)
def _sum_over_regions(amounts: Array, first: Array, end: Array, paths: Array, path_count: int) -> Array:
    running = np.zeros((len(amounts), len(paths) + 1))
    np.cumsum(amounts, axis=1, out=running[:, 1:])
    alike = np.stack([np.bincount(paths, amount, path_count)[paths] for amount in amounts])
    return np.concatenate([running.take(end, 1) - running.take(first, 1), alike[:, None]], axis=1)


def since(block: int, amounts: Array) -> Array:
    """Return how much lies between this block and each other one. Before it, that is negative."""
    running = amounts.cumsum()
    return np.asarray(running - amounts - running[block])
