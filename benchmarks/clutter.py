"""What the extractor's model learns clutter from: appeals to buy, sign up or get in touch, buttons and lone links.

The reference texts keep much of it. So a model read the blocks of the training pages that were most like clutter, and
`clutter_marks.txt` has its verdicts, by the checksum of each block's text. `clutter_lines.txt` has lines that it wrote.
"""

import functools
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from webtext.curate.extract.block import Shape
from webtext.curate.extract.markup import nodes
from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.page import Page
from webtext.curate.extract.selector.features import Features
from webtext.curate.extract.selector.recombining import LabelledPage, Line
from webtext.curate.extract.selector.training import Example, Marks

CLUTTER, TEXT, UNSURE = "clutter", "text", "unsure"
_CHOICES = re.compile(r"\{(.*?)\}")
_DRAWS = 16  # of each written pattern
_UNREAD_WEIGHT = 0.2  # of a page on which no clutter was looked for
_MOST_LINES, _SHORTEST_LINE = 3, 25  # that one page gives to others; characters


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='surrogatepass')):08x}"


def _lines_in(name: str) -> list[str]:
    return [line for line in Path(__file__).with_name(name).read_text("utf-8").splitlines() if not line.startswith("#")]


@functools.cache
def written() -> list[tuple[str, LabelledPage]]:
    """Return a page of lines for each pattern. Each has a site of its own, so that a fold has all of them or none."""
    random, pages = np.random.default_rng(0), []
    for number, pattern in enumerate(_lines_in("clutter_lines.txt")):
        lines = {_CHOICES.sub(lambda group: str(random.choice(group[1].split("|"))), pattern) for _ in range(_DRAWS)}
        page = Page(Elements(nodes.parse("".join(f"<p>{line.removeprefix('+')}</p>" for line in sorted(lines)))))
        labels = np.full(len(page.outline.blocks), float(pattern.startswith("+")))
        pages.append((f"pattern {number}", LabelledPage(page, labels)))
    return pages


def written_examples() -> list[Example]:
    return [Example(Features(one.page), one.labels, one.labels, marks_of(one), site, None) for site, one in written()]


@functools.cache
def verdicts() -> dict[str, str]:
    rows = map(str.split, _lines_in("clutter_marks.txt"))
    by_checksum = {each: verdict for verdict, *checksums in rows for each in checksums}
    for _, known in written():
        verdict = TEXT if known.labels.any() else CLUTTER
        by_checksum |= {checksum(block.text): verdict for block in known.page.outline.blocks}
    return by_checksum


def marks_of(known: LabelledPage, was_read: bool = True) -> Marks:
    """A heading is clutter too if all the text under it is."""
    blocks = known.page.outline.blocks
    marked = np.array([verdicts().get(checksum(block.text), "") for block in blocks])
    is_clutter, is_heading = marked == CLUTTER, np.array([block.shape is Shape.HEADING for block in blocks])
    sections, is_wanted = is_heading.cumsum(), (known.labels > 0.5) & ~is_heading
    wanted, clutter = (np.bincount(sections, which)[sections] for which in (is_wanted, is_wanted & is_clutter))
    is_clutter |= is_heading & (marked == "") & (wanted > 0) & (wanted == clutter)
    if known.page.headline is not None:
        is_clutter[known.page.headline] = False
    copies = Counter(block.text for block in blocks)
    weights = (marked != UNSURE) / np.sqrt([copies[block.text] for block in blocks])
    return Marks(is_clutter, is_clutter | (marked != ""), weights * (1 if was_read else _UNREAD_WEIGHT))


def lines_of(known: LabelledPage) -> Iterator[Line]:
    outline = known.page.outline
    is_line = np.array(
        [block.shape is Shape.PARAGRAPH and len(block.text) >= _SHORTEST_LINE for block in outline.blocks]
    )
    for at in np.flatnonzero(marks_of(known).is_clutter & is_line)[-_MOST_LINES:]:
        yield Line.of(outline, int(at))
