"""Where two nearly equal texts differ. Like the similarity measure, it looks past case, spacing and punctuation.

difflib would take minutes on repetitive text, which the web has plenty of. This takes linear time.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webtext.curate.dedup.shingles import UNSPACED

COMPARED_CHARACTERS = 100_000
_AGREEING_WORDS = 4  # in a row, to end a difference
_CONTEXT_CHARACTERS = 70
_WORD = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")
_NO_LETTER = re.compile(r"\W+")


class Side(NamedTuple):
    before: str
    own: str  # what the other text lacks here
    after: str


class _Word(NamedTuple):
    key: str
    start: int
    end: int


def differences(first: str, second: str) -> list[tuple[Side, Side]]:
    """Return each difference in the first COMPARED_CHARACTERS, as both texts have it.

    >>> differences("One, two, three and four. Five!", "one two three and four. Six seven")
    [(Side(before='One, two, three and four. ', own='Five!', after=''), \
Side(before='one two three and four. ', own='Six seven', after=''))]
    """
    are_cut = min(len(first), len(second)) >= COMPARED_CHARACTERS
    left, right = _words(first), _words(second)
    ranges = list(_unequal_ranges([word.key for word in left], [word.key for word in right]))
    if are_cut and ranges and ranges[-1][0].start > 0 and ranges[-1][0].stop == len(left):
        ranges.pop()  # the texts were cut at different words
    return [(_side(first, left, of_first), _side(second, right, of_second)) for of_first, of_second in ranges]


def _words(text: str) -> list[_Word]:
    words = _WORD.finditer(text, 0, COMPARED_CHARACTERS)
    return [_Word(key, *word.span()) for word in words if (key := _NO_LETTER.sub("", word[0].lower()))]


def _unequal_ranges(left: Sequence[str], right: Sequence[str]) -> Iterator[tuple[range, range]]:
    i = j = 0
    while i < len(left) or j < len(right):
        if left[i : i + 1] == right[j : j + 1]:
            i, j = i + 1, j + 1
        else:
            ends = _agree_again(left, right, i, j)
            yield range(i, ends[0]), range(j, ends[1])
            i, j = ends


def _agree_again(left: Sequence[str], right: Sequence[str], i: int, j: int) -> tuple[int, int]:
    """Walk on in both, until one reaches words that the other has passed. The two ends always agree."""
    passed_left: dict[tuple[str, ...], int] = {}
    passed_right: dict[tuple[str, ...], int] = {}
    while True:
        left_words, right_words = tuple(left[i : i + _AGREEING_WORDS]), tuple(right[j : j + _AGREEING_WORDS])
        passed_left.setdefault(left_words, i)
        passed_right.setdefault(right_words, j)
        if left_words in passed_right or right_words in passed_left:
            shared = left_words if left_words in passed_right else right_words
            return passed_left[shared], passed_right[shared]
        i, j = i + 1, j + 1


def _side(text: str, words: Sequence[_Word], differing: range) -> Side:
    start = words[differing.start].start if differing.start < len(words) else len(text)
    end = words[differing.stop - 1].end if differing else start
    before, after = text[max(start - _CONTEXT_CHARACTERS, 0) : start], text[end : end + _CONTEXT_CHARACTERS]
    if len(before) < start:
        before = "…" + re.sub(r"^\S{0,20}\s", "", before)
    if end + len(after) < len(text):
        after = re.sub(r"\s\S{0,20}$", "", after) + "…"
    return Side(before, text[start:end], after)
