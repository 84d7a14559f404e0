"""Runs CatBoost's symmetric trees in NumPy, so that extraction needs no learner. The leaves are integers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.curate.compiled import unless_compiled
from webtext.curate.extract.selector import loops

LEAF_UNIT = 1 << 12  # a leaf of this size adds 1 to the log-odds
_COLUMNS = 512  # blocks at a time, which bounds the memory


class Trees(NamedTuple):
    """Each level of such a tree asks one question: is this figure above this border?"""

    figures: NDArray[Any]  # [question]
    borders: NDArray[np.float32]  # [question]
    questions: NDArray[Any]  # [level, tree]
    leaves: NDArray[np.int16]  # [tree, leaf]

    def margins(self, figures: NDArray[np.float32]) -> NDArray[np.float64]:
        """[figure, block] -> the log-odds of each block."""
        parts = [self._sum(figures[:, start : start + _COLUMNS]) for start in range(0, figures.shape[1], _COLUMNS)]
        return np.concatenate(parts) / LEAF_UNIT

    def _sum(self, figures: NDArray[np.float32]) -> NDArray[np.int32]:
        answers = np.greater(figures[self.figures], self.borders[:, None], order="C").view(np.uint8)
        leaf = answers[self.questions[-1]]
        for level in self.questions[-2::-1]:
            leaf += leaf
            leaf += answers[level]
        return _add_leaves(self.leaves, leaf)


@unless_compiled(loops.add_leaves)
def _add_leaves(leaves: NDArray[np.int16], reached: NDArray[np.uint8]) -> NDArray[np.int32]:
    """[tree, leaf] and [tree, block] -> [block]"""
    trees, width = leaves.shape
    return np.asarray(leaves.take(reached + np.arange(0, trees * width, width)[:, None]).sum(0, np.int32))


def squash(margins: NDArray[np.float64]) -> NDArray[np.float64]:
    """Map log-odds to 0..1, nearly as the logistic function does. But exp() differs between machines."""
    return 0.5 + margins / (2 * np.sqrt(3 + margins * margins))
