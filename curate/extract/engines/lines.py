"""Finds the lines of another extractor's text among a page's blocks. Only letters and digits are compared."""

import bisect
import html
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from webtext.curate.extract.block import Block, Shape

_NOT_COMPARED = re.compile(r"[\W_]+")
_BORDERS = re.compile(r"\n|\|(?:---\|)+|(?<![^ \n])\|(?![^ \n])")  # of lines, and of the cells that trafilatura draws
_SEARCHED_FROM = 12  # letters; a shorter text could stand anywhere by chance


def keep_lines(blocks: Sequence[Block], text: str) -> list[Block]:
    """Mark the blocks that the text has. A line that is none of them becomes a block of its own."""
    lines = [(number, line) for number, block in enumerate(blocks) for line in _lines(block)]
    index = _Index([_key(line) for _, line in lines])
    kept, extra, cursor = set[int](), defaultdict[int, list[Block]](list), 0
    for line in filter(None, map(str.strip, _BORDERS.split(text))):
        if matched := index.find(_key(line), cursor):
            kept.update(matched)
            cursor = matched.stop
        else:
            extra[lines[cursor - 1][0] if cursor else -1].append(Block(" ".join(line.split()), kept=True))
    result = extra[-1]
    for number, block_lines in itertools.groupby(enumerate(lines), lambda item: item[1][0]):
        block, kept_lines = blocks[number], [line for at, (_, line) in block_lines if at in kept]
        block.kept = bool(kept_lines)
        result += [
            replace(block, text="\n".join(kept_lines)) if _is_cut(block, kept_lines) else block,
            *extra[number],
        ]
    return result


def _lines(block: Block) -> list[str]:
    return block.text.split("\n") if block.shape in (Shape.PARAGRAPH, Shape.HEADING) else [block.text]


def _is_cut(block: Block, kept: list[str]) -> bool:
    return 0 < len(kept) < len(_lines(block))


def _key(line: str) -> str:
    """trafilatura decodes entities a second time."""
    return _NOT_COMPARED.sub("", unicodedata.normalize("NFC", html.unescape(line))) or "".join(line.split())


class _Index:
    def __init__(self, keys: list[str]) -> None:
        self._places = defaultdict[str, list[int]](list)
        for number, key in enumerate(keys):
            self._places[key].append(number)
        self._all, self._starts = "".join(keys), [0, *itertools.accumulate(map(len, keys))]

    def find(self, key: str, cursor: int) -> range:
        """Return the lines that hold this text, from the cursor on if possible. It may be several, or part of one."""
        if places := self._places.get(key):
            number = places[min(bisect.bisect_left(places, cursor), len(places) - 1)]
            return range(number, number + 1)
        near = self._starts[max(cursor - 1, 0)]
        if len(key) < _SEARCHED_FROM:
            start = self._all.find(key, near, self._starts[min(cursor + 1, len(self._starts) - 1)] + len(key))
        elif (start := self._all.find(key, near)) < 0:
            start = self._all.find(key, 0, near + len(key))
        if start < 0:
            return range(0)
        return range(bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, start + len(key)))
