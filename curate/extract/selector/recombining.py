"""Makes new training pages of labelled ones, for what they show too seldom: a short article above much other text."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from webtext.curate.extract.block import Block
from webtext.curate.extract.markup.outline import Box, Makeup, Outline
from webtext.curate.extract.markup.page import Page
from webtext.curate.extract.selector.regions import Array

Item = TypeVar("Item")

_PROSE = 80  # characters
_FEWEST_BLOCKS, _MOST_BLOCKS, _LEAST_PROSE = 4, 150, 3  # of a part
_TEASER_LENGTHS, _LEAST_LINKED = range(35, 160), 0.55


class LabelledPage(NamedTuple):
    page: Page
    labels: Array  # of its blocks

    def lengths(self) -> Array:
        return np.array([len(block.text) for block in self.page.outline.blocks])


class Part(NamedTuple):
    """An element of a page, with all that it holds."""

    outline: Outline
    box: int

    def boxes(self) -> list[Box]:
        boxes = self.outline.boxes
        return [box for box in boxes[self.box :] if box.start < boxes[self.box].end]

    def unnamed(self) -> "Part":
        """Leave its elements only their tags."""
        return Part(dataclasses.replace(self.outline, boxes=[*map(_unnamed, self.outline.boxes)]), self.box)


class Line(NamedTuple):
    text: str
    makeup: Makeup
    lead: str

    @classmethod
    def of(cls, outline: Outline, at: int) -> "Line":
        return cls(outline.blocks[at].text, outline.makeup[at]._replace(box=0, pictures=0), outline.leads[at])


def teasers(labelled: LabelledPage) -> Iterator[tuple[int, bool]]:
    """Yield the unwanted blocks that link to another story, each with whether it stands amid the main text."""
    outline, wanted = labelled.page.outline, np.flatnonzero(labelled.labels > 0.5)
    for at, (block, makeup) in enumerate(zip(outline.blocks, outline.makeup, strict=True)):
        is_link = makeup.links == 1 and makeup.linked > _LEAST_LINKED * len(block.text)
        if is_link and len(block.text) in _TEASER_LENGTHS and labelled.labels[at] < 0.2:
            yield at, bool(len(wanted) and wanted[0] < at < wanted[-1])


def side_parts(labelled: LabelledPage) -> Iterator[Part]:
    """Yield the largest elements that have prose, and none of the main text: comments, teasers, notes on the author."""
    outline, done = labelled.page.outline, 0
    is_prose = labelled.lengths() >= _PROSE
    has_link = ~is_prose & np.array([makeup.links > 0 for makeup in outline.makeup])
    for number, box in enumerate(outline.boxes):
        rows = slice(box.start, box.end)
        is_free = box.start >= done and _FEWEST_BLOCKS <= box.end - box.start <= _MOST_BLOCKS
        # Prose without links between may be a part of the text that the labels missed.
        if (
            is_free
            and labelled.labels[rows].max() < 0.5
            and _LEAST_PROSE <= is_prose[rows].sum() <= has_link[rows].sum()
        ):
            done = box.end
            yield Part(outline, number)


def main_part(labelled: LabelledPage, with_headline: bool) -> Iterator[Part]:
    """Yield the smallest element with all of the main text, unless it is large."""
    boxes, wanted, headline = labelled.page.outline.boxes, np.flatnonzero(labelled.labels > 0.5), labelled.page.headline
    if len(wanted) and not (with_headline and headline is None):
        first = min(wanted[0], headline or 0) if with_headline else wanted[0]
        around = max(number for number, box in enumerate(boxes) if box.start <= first and wanted[-1] < box.end)
        if around and boxes[around].end - boxes[around].start <= _MOST_BLOCKS:
            yield Part(labelled.page.outline, around)


def shortened(labelled: LabelledPage, characters: int) -> LabelledPage:
    """Take the end off the main text, so that about this much of it is left."""
    is_wanted, lengths = labelled.labels > 0.5, labelled.lengths()
    is_enough = ((lengths * is_wanted).cumsum() >= characters) & ((is_wanted & (lengths >= _PROSE)).cumsum() > 0)
    if not is_enough.any():
        return labelled
    stays = np.ones(len(lengths), bool)
    stays[np.argmax(is_enough) + 1 : np.flatnonzero(is_wanted)[-1] + 1] = False
    return only(labelled, stays)


def plain(labelled: LabelledPage) -> LabelledPage:
    """Make a page as people write one by hand: little around the text, no meta tags, and no names on its wrappers."""
    wanted = np.flatnonzero(labelled.labels > 0.5)
    stays = np.zeros(len(labelled.labels), bool)
    stays[wanted[0] : wanted[-1] + 1] = True
    stays[[0, labelled.page.headline or 0, -1]] = True
    page, labels = only(labelled, stays)
    wanted, page.meta = np.flatnonzero(labels > 0.5), {}
    for number, box in enumerate(page.outline.boxes):
        if box.start <= wanted[0] and wanted[-1] < box.end:
            page.outline.boxes[number] = _unnamed(box)
    return LabelledPage(page, labels)


def only(labelled: LabelledPage, stays: Array) -> LabelledPage:
    """Return the page with only these blocks."""
    outline = labelled.page.outline
    place = np.concatenate([[0], stays.cumsum()]).tolist()
    numbers = {-1: -1}
    new = Outline()
    for number, box in enumerate(outline.boxes):
        if place[box.end] > place[box.start]:
            numbers[number] = len(new.boxes)
            new.boxes.append(box._replace(parent=numbers[box.parent], start=place[box.start], end=place[box.end]))
    for at in np.flatnonzero(stays):
        new.blocks.append(outline.blocks[at])
        new.leads.append(outline.leads[at])
        new.makeup.append(outline.makeup[at]._replace(box=numbers[outline.makeup[at].box]))
    headline = labelled.page.headline
    return _page(
        labelled, new, place[headline] if headline is not None and stays[headline] else None, labelled.labels[stays]
    )


def with_part(labelled: LabelledPage, part: Part, steps_up: int, name: str = "") -> LabelledPage:
    """Put an unwanted part after the main text: after the element that holds it, or one so many steps further out."""
    boxes, wanted = labelled.page.outline.boxes, np.flatnonzero(labelled.labels > 0.5)
    middle, last = wanted[len(wanted) // 3], wanted[-1]
    around = [at for at, box in enumerate(boxes) if box.start <= middle and last < box.end]
    return _after(labelled, around[max(len(around) - 1 - steps_up, 0)], part, name)


def with_line(labelled: LabelledPage, line: Line, random: np.random.Generator, is_last: bool = False) -> LabelledPage:
    """Put an unwanted line after a paragraph of the main text, in an element just like that paragraph's."""
    outline = labelled.page.outline
    prose = np.flatnonzero((labelled.labels > 0.5) & (labelled.lengths() >= _PROSE))
    boxes = (outline.makeup[at].box for at in prose)
    if not (paragraphs := [number for number in boxes if outline.boxes[number].name.startswith("0p ")]):
        return labelled
    before = paragraphs[-1] if is_last else int(random.choice(paragraphs))
    box = outline.boxes[before]._replace(start=0, end=1)
    return _after(labelled, before, Part(Outline([Block(line.text)], [line.makeup], [line.lead], [box]), 0))


def _after(labelled: LabelledPage, before: int, part: Part, name: str = "") -> LabelledPage:
    outline, boxes = labelled.page.outline, labelled.page.outline.boxes
    parent, at = max(boxes[before].parent, 0), boxes[before].end
    holders = {number for number, box in enumerate(boxes[: parent + 1]) if at <= box.end}
    first_box = next((number for number, box in enumerate(boxes) if box.start >= at), len(boxes))

    root, given = part.outline.boxes[part.box], part.boxes()
    rows, count = slice(root.start, root.end), root.end - root.start

    def renumbered(number: int) -> int:
        return number + len(given) if number >= first_box else number

    moved = [
        box._replace(parent=renumbered(box.parent), start=box.start + count, end=box.end + count)
        if number >= first_box
        else box._replace(end=box.end + count if number in holders else box.end)
        for number, box in enumerate(boxes)
    ]
    shift, box_shift = at - root.start, first_box - part.box
    added = [box._replace(parent=box.parent + box_shift, start=box.start + shift, end=box.end + shift) for box in given]
    added[0] = added[0]._replace(parent=parent, name=name or root.name)
    makeup = [one._replace(box=renumbered(one.box)) for one in outline.makeup]
    new = Outline(
        _spliced(outline.blocks, at, part.outline.blocks[rows]),
        _spliced(makeup, at, [one._replace(box=one.box + box_shift) for one in part.outline.makeup[rows]]),
        _spliced(outline.leads, at, part.outline.leads[rows]),
        _spliced(moved, first_box, added),
    )
    headline = labelled.page.headline
    headline = headline + count if headline is not None and headline >= at else headline
    return _page(labelled, new, headline, np.insert(labelled.labels, at, np.zeros(count)))


def _unnamed(box: Box) -> Box:
    return box._replace(name=box.name.partition(" ")[0])


def _spliced(items: Sequence[Item], at: int, new: Sequence[Item]) -> list[Item]:
    return [*items[:at], *new, *items[at:]]


def _page(old: LabelledPage, outline: Outline, headline: int | None, labels: Array) -> LabelledPage:
    page = copy.copy(old.page)
    page.outline, page.headline = outline, headline
    return LabelledPage(page, labels)
