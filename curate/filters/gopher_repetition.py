"""Gopher's rules on repeated paragraphs, lines and word n-grams (Rae et al. 2021, table A1)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from webtext.curate.document import Document
from webtext.curate.filters.base import Filter, Verdict
from webtext.curate.filters.rules import check_limits, check_thresholds, share, tokens_of

_PARAGRAPH_BREAK = re.compile(r"\n\n+")
_LINE_BREAK = re.compile(r"\n+")

Numbers = NDArray[np.intp]


class GopherRepetition(Filter):
    needs_origin = False

    @dataclass(frozen=True)
    class Settings:
        enabled: bool = False
        """Drop a document if any of these shares is above its limit."""
        max_paragraphs: float = 0.3
        """The share of paragraphs that repeat an earlier one."""
        max_paragraph_characters: float = 0.2
        """The share of characters in those paragraphs."""
        max_lines: float = 0.3
        """The share of lines that repeat an earlier one."""
        max_line_characters: float = 0.2
        """The share of characters in those lines."""
        max_top_2_gram: float = 0.2
        """The share of characters in the most frequent run of 2 tokens."""
        max_top_3_gram: float = 0.18
        """The same for 3 tokens."""
        max_top_4_gram: float = 0.16
        """The same for 4 tokens."""
        max_5_grams: float = 0.15
        """The share of characters in runs of 5 tokens that repeat an earlier run."""
        max_6_grams: float = 0.14
        """The same for 6 tokens."""
        max_7_grams: float = 0.13
        """The same for 7 tokens."""
        max_8_grams: float = 0.12
        """The same for 8 tokens."""
        max_9_grams: float = 0.11
        """The same for 9 tokens."""
        max_10_grams: float = 0.1
        """The same for 10 tokens."""
        fixed: tuple[str, ...] = ()
        """Limits that keep their English default in all languages. A limit that you set to its default is added."""

        def __post_init__(self) -> None:
            check_thresholds("gopher_repetition", self)

    settings: Settings

    def apply(self, document: Document) -> Verdict:
        return check_limits("gopher_repetition", self.settings, document, measures(document))


def repeated_characters(parts: Sequence[str]) -> int:
    """Count the characters of every part but the first of its kind."""
    return sum(map(len, parts)) - sum(map(len, set(parts)))


def measures(document: Document) -> Iterator[tuple[str, float]]:
    size = len(document.text)
    for name, separator in (("paragraph", _PARAGRAPH_BREAK), ("line", _LINE_BREAK)):
        parts = separator.split(document.text)
        yield f"max_{name}s", share(len(parts) - len(set(parts)), len(parts))
        yield f"max_{name}_characters", share(repeated_characters(parts), size)

    tokens = tokens_of(document.text)
    numbers = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    grams = words = np.fromiter(map(numbers.__getitem__, tokens), np.intp)
    offsets = np.cumsum([0, *map(len, tokens)])
    for n in range(2, min(10, len(words)) + 1):
        # Equal n-grams get equal numbers: an n-gram is an (n-1)-gram and one more word.
        _, grams, counts = np.unique(
            grams[:-1] * len(numbers) + words[n - 1 :], return_inverse=True, return_counts=True
        )
        lengths = offsets[n:] - offsets[:-n]
        if n <= 4:
            top = np.argmax(counts[grams])
            yield f"max_top_{n}_gram", share(int(counts[grams[top]] * (lengths[top] + n - 1)), size)
        else:
            yield f"max_{n}_grams", share(_in_repeats(grams, np.flatnonzero(counts[grams] > 1), lengths, n), size)


def _in_repeats(grams: Numbers, starts: Numbers, lengths: Numbers, n: int) -> int:
    """Count the characters of n-grams that were seen before, without counting any word twice."""
    seen, total, free = set(), 0, 0
    for start, gram, length in zip(starts.tolist(), grams[starts].tolist(), lengths[starts].tolist(), strict=True):
        if start < free:
            continue
        if gram in seen:
            total, free = total + length, start + n
        seen.add(gram)
    return total
