# cython: wraparound=False
"""Reads an outline's blocks and elements into arrays of whole numbers, with a row for each of their figures."""

import itertools

import numpy as np

from webtext.curate.extract.markup.outline import Outline
from webtext.curate.extract.selector.loops import Array

_CUT_OFF = ("...", "…", "…]", "...]", "»", "→")


def makeup_columns(outline: Outline) -> Array:
    """Return a row for each field of Makeup."""
    return np.fromiter(itertools.chain.from_iterable(outline.makeup), np.intp).reshape(len(outline.makeup), -1).T


def block_columns(outline: Outline) -> Array:
    """Return each block's length, shape and level, whether it is in a list and is cut off, and its first copy."""
    columns = np.empty((6, len(outline.blocks)), np.intp)
    firsts: dict[str, int] = {}
    for number, block in enumerate(outline.blocks):
        text = block.text
        columns[0, number] = len(text)
        columns[1, number] = block.shape
        columns[2, number] = block.level
        columns[3, number] = block.list_number > 0
        columns[4, number] = text.endswith(_CUT_OFF)
        columns[5, number] = firsts.setdefault(text, number)
    return np.asarray(columns)


def box_columns(outline: Outline) -> Array:
    """Return each element's start and end, its outermost wrapper and the one above that, its depth and its path.

    Wrappers that hold the same blocks count as one. A path numbers the styles from the body down to the element.
    """
    columns = np.zeros((6, len(outline.boxes)), np.intp)
    starts, ends, outermost, above, depths, paths = columns
    path_numbers: dict[tuple[int, str], int] = {}
    for number, box in enumerate(outline.boxes):
        starts[number], ends[number] = box.start, box.end
        if number:
            parent = box.parent
            is_wrapped = starts[number] == starts[parent] and ends[number] == ends[parent]
            outermost[number] = outermost[parent] if is_wrapped else number
            above[number] = above[parent] if is_wrapped else outermost[parent]
            depths[number] = depths[parent] + (not is_wrapped)
            paths[number] = path_numbers.setdefault((paths[parent], box.style), len(path_numbers) + 1)
    return columns


def numbered(names: list[str]) -> tuple[Array, list[str]]:
    """Return the place of each name among the distinct ones, and those."""
    numbers = np.empty(len(names), np.intp)
    distinct: dict[str, int] = {}
    for at, name in enumerate(names):
        numbers[at] = distinct.setdefault(name, len(distinct))
    return np.asarray(numbers), [*distinct]
