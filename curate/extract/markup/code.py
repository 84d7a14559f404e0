"""Turns every way of showing lines of code into a plain <pre> that holds exactly those lines."""

import functools
import re
from typing import NamedTuple

from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import (
    BLOCKS,
    TEXT,
    UNSEEN,
    Node,
    attribute,
    is_inside,
    replace_with_text,
    text_beside,
)
from webtext.curate.extract.markup.white_space import with_whole_letters

LANGUAGE = "data-language"  # the attribute of a prepared <pre>
_LANGUAGE = re.compile(r"(?:^| )(?:lang(?:uage)?-|highlight-source-|brush: ?)([A-Za-z][\w+#]{0,20})", re.ASCII)
_PREFORMATTED = ("pre", "xmp", "listing", "plaintext")
# Editors that are shown read-only, and what editors put on the clipboard.
_LIKE_PRE = (
    ".cm-content, .CodeMirror-code, .view-lines, .ace_text-layer, "
    "div[style*='white-space: pre;'], div[style*='white-space:pre;']"
)
_LINE = re.compile(r"(?:^|\s)(?:[\w-]*[-_])?(?:line|row)(?:\s|$)|[a-z]Line(?:_\w+)?(?:\s|$)")
_OWN_LINE = re.compile(r"display: ?(?:block|flex|table-row)")
_GUTTER = re.compile(r"gutter|line?[-_]?n(?:um|o|r)|blob-num|\bln[tr]?\b|\bnums\b|select-none|user-select: ?none", re.I)
_CODE_CELL = re.compile(r"code|highlight|syntax|source", re.IGNORECASE)
_NUMBERS = re.compile(r"[\d\s.:|]*")
_SOURCE_BREAK = re.compile(r"[ \t]*\n[ \t]*")


def normalize_code(elements: Elements) -> None:
    for table in reversed(elements.select("table")):
        if cells := _beside_line_numbers(table):
            lines = (_text(cell, keeps_breaks=cell.css_first("br") is None).removesuffix("\n") for cell in cells)
            replace_with_text(table, "pre", "\n".join(lines), {LANGUAGE: _language(table)})
    for node in elements.select(f"{', '.join(_PREFORMATTED)}, code, tt, {_LIKE_PRE}"):
        if node.tag in _PREFORMATTED:
            text = _text(node, keeps_breaks=True)
        elif _is_listing(node) and not is_inside(node, *_PREFORMATTED):
            text = _text(node, keeps_breaks=node.tag == "div" or node.css_first("br") is None)
        else:
            continue
        language = _language(node)
        node.inner_html = ""  # what it held is out of the page now
        if node.tag == "pre":  # its classes say whether it is content
            node.insert_child(text)
            node.attrs[LANGUAGE] = language
        else:
            replace_with_text(node, "pre", text, {LANGUAGE: language})
    for node in reversed(elements.select("div[class*=code]")):
        rows = [child for child in node.iter() if child.is_element_node]
        if (
            len(rows) > 1
            and any(row.tag == "div" and "line" in attribute(row, "class") for row in rows)
            and all(_LINE.search(attribute(row, "class")) for row in rows)
            and not node.css_first("pre, p")
        ):
            replace_with_text(node, "pre", _text(node, keeps_breaks=True), {LANGUAGE: _language(node)})


def _language(node: Node) -> str:
    around = node.parent
    for element in (node.css_first("code"), node, around, around and around.parent):
        if element is not None:
            stated = attribute(element, LANGUAGE) or attribute(element, "data-lang")
            if match := _LANGUAGE.search(f"lang-{stated}" if stated else attribute(element, "class")):
                return match[1].lower()
    return ""


def _is_listing(node: Node) -> bool:
    """Code that stands in a sentence is no listing, even if the page's source breaks its line."""
    if node.tag == "div":
        return "white-space" not in attribute(node, "style") or "monospace" in attribute(node, "style")
    if node.css_first("br, div") is not None:
        return True
    has_lines = node.tag == "code" and ("\n" in node.text().strip() or len(node.css(".line")) > 1)
    return has_lines and not (text_beside(node, before=True) + text_beside(node, before=False)).strip()


def _beside_line_numbers(table: Node) -> list[Node]:
    """Return the cells of code, if this table is only there to number their lines."""
    cells: list[Node] = []
    for row in (row for part in table.iter() for row in part.iter() if row.tag == "tr"):
        pair = [cell for cell in row.iter() if cell.tag in ("td", "th")]
        if len(pair) != 2 or not _NUMBERS.fullmatch(pair[0].text()):
            return []
        if not cells:
            gutter, code = (attribute(cell, "class") for cell in pair)
            is_named = _GUTTER.search(gutter) and _CODE_CELL.search(f"{code} {attribute(table, 'class')}")
            has_numbered_lines = len(pair[0].text(separator=" ").split()) > 1 and pair[1].css_first("pre, code")
            if not (is_named or has_numbered_lines or is_inside(table, "pre", "code")):
                return []
        cells.append(pair[1])
    return cells


def _text(node: Node, keeps_breaks: bool) -> str:
    lines = _Lines(keeps_breaks)
    lines.read(node)
    return with_whole_letters("".join(lines.parts)).replace("\xa0", " ").replace("\u200b", "")


class _Role(NamedTuple):
    is_gutter: bool
    is_line: bool


@functools.lru_cache(1024)
def _role(classes: str, style: str) -> _Role:
    return _Role(bool(_GUTTER.search(f"{classes} {style}")), bool(_LINE.search(classes) or _OWN_LINE.search(style)))


class _Lines:
    """Highlighters end a line with a line feed, with <br>, by closing an element, or in two of these ways at once."""

    def __init__(self, keeps_breaks: bool) -> None:
        self.parts: list[str] = []
        self._keeps_breaks = keeps_breaks
        self._line_closed = False  # by an element, so a line feed is due unless one follows

    def read(self, parent: Node) -> None:
        for node in parent.iter(include_text=True):
            tag = node.tag
            if tag == TEXT:
                self._add_source(node.text_content or "", keeps_breaks=self._keeps_breaks or parent.tag == "pre")
            elif tag == "br":
                self._add("\n")
            elif tag not in UNSEEN and tag != "button":
                attributes = node.attributes
                role = _role(attributes.get("class") or "", attributes.get("style") or "")
                if role.is_gutter and _NUMBERS.fullmatch(node.text()):
                    continue
                if tag in BLOCKS or role.is_line or "data-line" in attributes:
                    self._read_line(node)
                else:
                    self.read(node)

    def _read_line(self, node: Node) -> None:
        if self._line_closed or (node.tag in BLOCKS and self.parts and not self.parts[-1].endswith("\n")):
            self._add("\n")
        before = len(self.parts)
        self.read(node)
        self._line_closed = len(self.parts) == before or not self.parts[-1].endswith("\n")

    def _add_source(self, text: str, keeps_breaks: bool) -> None:
        if not keeps_breaks and "\n" in text:
            is_inside_line = self.parts and not self.parts[-1].endswith("\n") and not self._line_closed
            text = _SOURCE_BREAK.sub(" ", text if is_inside_line else text.lstrip(" \t\n"))
        if self._line_closed and "\n" in text and text.isspace():  # the source's own indentation between two lines
            text = "\n" * text.count("\n")
        if text:
            self._add(text)

    def _add(self, text: str) -> None:
        if self._line_closed and not text.startswith("\n"):
            self.parts.append("\n")
        self.parts.append(text)
        self._line_closed = False
