"""Runs CatBoost's symmetric trees itself, so that extraction needs no learner. The leaves are integers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webtext.curate.compiled import unless_compiled
from webtext.curate.extract.selector import tree_loops
from webtext.curate.extract.selector.loops import Array

LEAF_UNIT = 1 << 12  # a leaf of this size adds 1 to the log-odds
_COLUMNS = 512  # blocks at a time, which bounds the memory


class Trees(NamedTuple):
    """Each level of such a tree asks one question: is this figure above this border?"""

    figures: NDArray[np.int32]  # [question]
    borders: NDArray[np.float32]  # [question]
    questions: NDArray[np.int32]  # [level, tree]
    leaves: NDArray[np.int16]  # [tree, leaf]

    def margins(self, figures: NDArray[np.float32]) -> NDArray[np.float64]:
        """[figure, block] -> the log-odds of each block."""
        parts = (figures[:, start : start + _COLUMNS] for start in range(0, figures.shape[1], _COLUMNS))
        return np.concatenate([_add_leaves(np.ascontiguousarray(part), *self) for part in parts]) / LEAF_UNIT


@unless_compiled(tree_loops.add_leaves)
def _add_leaves(values: Array, figures: Array, borders: Array, questions: Array, leaves: Array) -> Array:
    answers = (values[figures] > borders[:, None]).view(np.uint8)
    leaf = answers[questions[-1]]
    for level in questions[-2::-1]:
        leaf += leaf
        leaf += answers[level]
    trees, width = leaves.shape
    return np.asarray(leaves.take(leaf + np.arange(0, trees * width, width)[:, None]).sum(0, np.int32))


def squash(margins: NDArray[np.float64]) -> NDArray[np.float64]:
    """Map log-odds to 0..1, nearly as the logistic function does. But exp() differs between machines."""
    return 0.5 + margins / (2 * np.sqrt(3 + margins * margins))
