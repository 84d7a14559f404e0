"""Labels each block of a page by how much of it stands in the page's reference text."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from webtext.curate.extract.selector.regions import Array

GRAM = 4
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han: each character counts as a word
words_of = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+").findall


def grams(words: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(GRAM)), strict=False))


def label_blocks(texts: Sequence[str], reference: str) -> Array:
    """Return the share of each block's words that 4-grams of the reference cover.

    A passage that the reference has once and the page twice, as a teaser and in the article, goes to the longer run.
    """
    by_block = [words_of(text) for text in texts]
    words, sizes = [word for block in by_block for word in block], np.array([*map(len, by_block)])
    page_grams, left = grams(words), Counter(grams(words_of(reference)))
    edges = np.diff(np.array([0, *(gram in left for gram in page_grams), 0], np.int8))
    runs = sorted(
        zip(np.flatnonzero(edges > 0), np.flatnonzero(edges < 0), strict=True), key=lambda run: run[0] - run[1]
    )
    covered = np.zeros(len(words) + 1)
    for start, end in runs:
        for at in range(start, end):
            if left[page_grams[at]]:
                left[page_grams[at]] -= 1
                covered[at + 1 : at + 1 + GRAM] = 1
    running = covered.cumsum()[np.concatenate([[0], sizes.cumsum()])]
    labels = np.diff(running) / np.maximum(sizes, 1)
    # A short line makes no 4-gram with neighbours that were left out.
    lines = Counter(tuple(words_of(line)) for line in reference.splitlines())
    lines.subtract(tuple(block) for block, label in zip(by_block, labels, strict=True) if label > 0.5)
    nearby = np.convolve(labels * np.minimum(sizes, 20), np.ones(9))[4:-4]
    for number in np.argsort(-nearby, kind="stable"):
        line = tuple(by_block[number])
        if labels[number] <= 0.5 and nearby[number] and line and lines[line] > 0:
            labels[number] = 1
            lines[line] -= 1
    return np.asarray(labels)
