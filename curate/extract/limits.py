"""Limits on a page's structure that keep extraction quick, and that do not depend on the clock.

The largest of 1,490 real pages has 8,400 tags, a depth of 58 and 50 attributes on one tag.
"""

import re

import numpy as np
from numpy.typing import NDArray

from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import Node
from webtext.curate.extract.markup.tables import MAX_SPAN, span
from webtext.curate.records import Drop, Reason

MAX_TAGS = 100_000
MAX_DEPTH = 250  # libxml2 gives up at 256, and would hand over half a page
MAX_ATTRIBUTES = 1000
MAX_TABLE_CELLS = 200_000  # with spans written out, and every row as wide as the widest

_HARMLESS_TAGS = 12_000  # the parser is quick on this many, however they are nested
_SAMPLE_STEP = 100  # elements
_HARMLESS_UNCLOSED, _MAX_COPIES = 1000, 5_000_000
_FORMATTING_TAGS = "b|big|code|em|font|i|s|small|strike|strong|tt|u"
_FORMATTING = re.compile(rf"<(?:{_FORMATTING_TAGS})(?:\s[^<>]*)?>", re.IGNORECASE)
_FORMATTING_END = re.compile(rf"</(?:{_FORMATTING_TAGS})>", re.IGNORECASE)
_TOO_DEEP = Drop(Reason.TOO_LARGE, f"tags nested more than {MAX_DEPTH} deep")
_LONG_TAG = re.compile(rf"<[a-zA-Z][^<>]{{{2 * MAX_ATTRIBUTES},}}")
_QUOTED = re.compile(r"""=\s*(?:"[^"]*"?|'[^']*'?)""")


def check_markup(html: str) -> Drop | None:
    """Check what could make parsing itself slow."""
    codes = np.frombuffer(html.encode("latin-1", "replace") + b"<", np.uint8)
    starts = np.flatnonzero(codes == ord("<"))
    if (tags := len(starts) - 1) > MAX_TAGS:
        return Drop(Reason.TOO_LARGE, f"more than {MAX_TAGS:,} tags")
    long_tags = (_LONG_TAG.match(html, start) for start in starts[:-1][np.diff(starts) > 2 * MAX_ATTRIBUTES])
    if any(tag and len(_QUOTED.sub(" ", tag[0]).split()) > MAX_ATTRIBUTES for tag in long_tags):
        return Drop(Reason.TOO_LARGE, f"a tag with more than {MAX_ATTRIBUTES:,} attributes")
    end_tags = int(np.count_nonzero(codes[starts[:-1] + 1] == ord("/")))
    if tags > 2 * _HARMLESS_UNCLOSED and _copies_at_most(html, starts, end_tags) > _MAX_COPIES:
        return Drop(Reason.TOO_LARGE, "too many formatting tags that are never closed")
    return _TOO_DEEP if tags > _HARMLESS_TAGS and _is_too_deep_to_parse(html) else None


def _copies_at_most(html: str, starts: NDArray[np.intp], end_tags: int) -> int:
    """A browser opens each distinct <b> or <font> that was left open again in every later paragraph."""
    if len(starts) - 2 * end_tags < _HARMLESS_UNCLOSED:
        return 0
    opened = _FORMATTING.findall(html)
    return min(len(set(opened)), len(opened) - len(_FORMATTING_END.findall(html))) * len(starts)


def _is_too_deep_to_parse(html: str) -> bool:
    """The time of a browser's parser grows with the square of the depth. That of libxml2 does not."""
    from lxml import etree

    tree = etree.fromstring(f"{html}<p>".encode(), etree.HTMLParser(encoding="utf-8", remove_comments=True))
    return tree is not None and bool(tree.xpath(f"boolean({'/*' * (MAX_DEPTH + 1)})"))


def check_tree(elements: Elements) -> Drop | None:
    # An element is at most one level below the one before it, so a sample rules out nearly every page.
    may_be_deep = any(_is_below(node, MAX_DEPTH - _SAMPLE_STEP) for node in elements.all[::_SAMPLE_STEP])
    if may_be_deep and elements.tree.css_first(">".join("*" * (MAX_DEPTH + 1))) is not None:
        return _TOO_DEEP
    tables, rows, spans = (elements.select(selector) for selector in ("table", "tr", "[colspan]"))
    may_be_large = len(rows) * MAX_SPAN > MAX_TABLE_CELLS or len(spans) > 20
    if may_be_large and sum(map(_cells, tables)) > MAX_TABLE_CELLS:
        return Drop(Reason.TOO_LARGE, f"tables that span more than {MAX_TABLE_CELLS:,} cells")
    return None


def _is_below(node: Node, levels: int) -> bool:
    for _ in range(levels):
        if (parent := node.parent) is None:
            return False
        node = parent
    return True


def _cells(table: Node) -> int:
    rows = [
        [
            (span(cell.attrs.get("colspan")), span(cell.attrs.get("rowspan")))
            for cell in row.iter()
            if cell.is_element_node
        ]
        for part in table.iter()
        for row in part.iter()
        if row.tag == "tr"
    ]
    widest = max((sum(columns for columns, _ in row) for row in rows), default=0)
    spanned = sum(columns * down for row in rows for columns, down in row)
    return max(len(rows) * min(widest, MAX_SPAN), spanned)
