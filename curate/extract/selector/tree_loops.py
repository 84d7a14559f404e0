# cython: boundscheck=False, wraparound=False
"""The loops of the trees, which are called only if they are compiled.

Checks of bounds would keep the C compiler from using vectors. No index here comes from a page, and those that come from
the model are checked before the loops start.
"""

import numpy as np

from webtext.curate.extract.selector.loops import Array


def add_leaves(values: Array, figures: Array, borders: Array, questions: Array, leaves: Array) -> Array:
    blocks, levels, trees = values.shape[1], questions.shape[0], questions.shape[1]
    if len(borders) != len(figures) or len(leaves) != trees or levels > 8 or leaves.shape[1] != 1 << levels:
        raise ValueError("The arrays of the trees do not fit each other.")
    answers = np.empty((len(figures), blocks), np.uint8)
    for question in range(len(figures)):
        figure = _checked(figures[question], len(values))
        _ask(values, figure, borders[question], answers, question)
    totals, reached = np.zeros(blocks, np.int32), np.zeros(blocks, np.uint8)
    for tree in range(trees):
        for level in range(levels - 1, -1, -1):
            _descend(answers, _checked(questions[level, tree], len(figures)), reached)
        _collect(leaves, tree, reached, totals)
    return np.asarray(totals)


def _checked(index: int, length: int) -> int:
    if not 0 <= index < length:
        raise IndexError("A tree asks for a figure or a question that is not there.")
    return index


def _ask(values: Array, figure: int, border: float, answers: Array, question: int) -> None:
    for block in range(values.shape[1]):
        answers[question, block] = values[figure, block] > border


def _descend(answers: Array, question: int, reached: Array) -> None:
    for block in range(reached.shape[0]):
        reached[block] = 2 * reached[block] + answers[question, block]


def _collect(leaves: Array, tree: int, reached: Array, totals: Array) -> None:
    """Add a tree's values, and put each block back at the root for the next."""
    for block in range(reached.shape[0]):
        totals[block] += leaves[tree, reached[block]]
        reached[block] = 0
