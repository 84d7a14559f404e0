"""Tells tables of data from tables that only lay a page out, and puts their cells in a grid."""

from collections.abc import Sequence
from typing import NamedTuple

from webtext.curate.extract.markup.lists import Attributes
from webtext.curate.extract.markup.outline import Makeup, Outline

MAX_SPAN = 100
_LONGEST_CELL, _LONGEST_UNDER_A_HEADER = 200, 1200  # characters
_MOST_LINES, _MOST_UNDER_A_HEADER = 3, 20  # in one cell


class Place(NamedTuple):
    """A cell that was read as the blocks from `start` up to `end`."""

    start: int
    end: int
    tag: str
    attributes: Attributes


class Cell(NamedTuple):
    lines: Sequence[str]
    is_header: bool
    columns: int
    rows: int


def span(value: str | None) -> int:
    value = (value or "").strip()
    return min(max(int(value[:4]), 1), MAX_SPAN) if value.isascii() and value.isdecimal() else 1


def as_one_text(outline: Outline, rows: Sequence[Sequence[Place]]) -> tuple[int, str, Makeup] | None:
    """If the outline ends with a table of data, return its first block, its text and the sum of its blocks' makeup."""
    blocks, places = outline.blocks, [place for row in rows for place in row]
    start = places[0].start if places else len(blocks)
    if start == len(blocks) or sum(place.end - place.start for place in places) != len(blocks) - start:
        return None
    cells = [[_cell(outline, place) for place in row] for row in rows]
    total = Makeup(*map(sum, zip(*outline.makeup[start:], strict=True)))
    if not _holds_data(cells, total.linked / sum(len(block.text) for block in blocks[start:])):
        return None
    return start, "\n".join(map("\t".join, _grid(cells))), total


def _cell(outline: Outline, place: Place) -> Cell:
    blocks = outline.blocks[place.start : place.end]
    lines = [line for block in blocks for line in (block.marker + block.text).split("\n")]
    return Cell(lines, place.tag == "th", span(place.attributes.get("colspan")), span(place.attributes.get("rowspan")))


def _holds_data(rows: Sequence[Sequence[Cell]], link_share: float) -> bool:
    filled = [sum(bool(cell.lines) for cell in row) for row in rows]
    has_header = any(cell.is_header and cell.lines for row in rows for cell in row)
    if sum(count >= 2 for count in filled) < max(2 - has_header, sum(map(bool, filled)) / 2):
        return False
    longest, most = (_LONGEST_UNDER_A_HEADER, _MOST_UNDER_A_HEADER) if has_header else (_LONGEST_CELL, _MOST_LINES)
    cells = [cell.lines for row in rows for cell in row]
    is_terse = all(len(lines) <= most and sum(map(len, lines)) <= longest for lines in cells)
    return is_terse and (has_header or link_share < 0.5)


def _grid(rows: Sequence[Sequence[Cell]]) -> list[list[str]]:
    """A cell that spans several places stands in the first, so that the others stay in their columns."""
    lines, covered = [], dict[int, int]()  # by column, the last row that a cell from above covers
    for number, row in enumerate(rows):
        line: list[str] = []
        for cell in row:
            while covered.get(len(line), -1) >= number:
                line.append("")
            if cell.rows > 1:
                covered |= dict.fromkeys(range(len(line), len(line) + cell.columns), number + cell.rows - 1)
            line += [" ".join(cell.lines)] + [""] * (cell.columns - 1)
        lines.append(line)
    used = sorted({column for line in lines for column, text in enumerate(line) if text})
    return [[line[column] if column < len(line) else "" for column in used] for line in lines if any(line)]
