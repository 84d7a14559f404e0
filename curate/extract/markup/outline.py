"""Cuts a prepared page into blocks of text, in one walk, and notes the elements that hold them."""

import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from webtext.curate.extract.block import Block, Shape
from webtext.curate.extract.markup import joints, tables
from webtext.curate.extract.markup.code import LANGUAGE
from webtext.curate.extract.markup.hidden import HIDING
from webtext.curate.extract.markup.lists import Attributes, Markers
from webtext.curate.extract.markup.nodes import BLOCKS, HEADINGS, UNSEEN, Node
from webtext.curate.text.code import CODE_MARK

_PHRASING = frozenset(
    """a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q ruby s samp small span strike
    strong sub sup time tt u var wbr""".split()  # noqa: SIM905
)
_BOLD, _CODE, _LISTS = ("b", "strong"), ("code", "kbd", "samp", "tt"), ("ul", "ol", "menu", "dir")
_PICTURES, _CONTROLS = ("img", "picture", "iframe", "video"), ("input", "select", "textarea", "button")
_ONLY_FOR_SCREEN_READERS = re.compile(r"sr-only|visually-?hidden|screen-reader|show-for-sr|material-(?:icons|symbols)")
_SHOWN_AGAIN = re.compile(r"(?<!\S)(?:(?:sm|md|lg|\d?xl):)?not-sr-only")  # by Tailwind, on a wide screen
_OWN_LINE = re.compile(r"(?:^| )(?:d-)?block(?: |$)|display: ?(?:block|flex|grid|list-item)")
_IN_LINE = re.compile(r"(?:^| |display: ?)(?:d-)?inline(?![\w-])")
_OWN_MARK = re.compile(r"(?:\w+ )?\d+[.):](?!\d)|[-–•·*▪●✓✔] ")
_ROLES = ("role", "itemprop", "data-testid", "data-component", "align", "rel", "size")
_TELLING = frozenset({*_ROLES, "hidden", "aria-hidden", "style"})
_MENU = re.compile("nav|menu|footer|header")
_FEWEST_IN_A_MENU, _LINKED_IN_A_MENU, _LONGEST_LINK = 6, 0.7, 50
_BREAK = "\x00"  # stands for <br>; the parser lets no such character through
_CHINESE = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff65"  # with kana, and the punctuation of both
_BREAK_IN_CHINESE = re.compile(rf"([{_CHINESE}][”’]?)[ \t]*+\n[ \t\n]*+(?=[“‘]?[{_CHINESE}])")
_HOLD_SENTENCES = frozenset({"p", *HEADINGS, *_PHRASING} - {"a", "span"})
_new = tuple.__new__  # makes a named tuple in a third of the time
_LONGEST_NAME, _NEAR_NODES = 160, 8
_LONGEST_HEADING, _LONGEST_SUBTITLE = 300, 100


_Rows = list[list[tuple[int, int, str, Attributes]]]  # of each cell: its first block, its end, its tag


class Box(NamedTuple):
    """An element that holds the blocks from `start` up to `end`."""

    parent: int
    start: int
    end: int
    name: str  # its tag, classes, id and role, as words
    style: str  # its tag and first class, which it shares with elements of its kind


class Makeup(NamedTuple):
    """What a block is made of, beside its text."""

    box: int
    linked: int  # characters
    bold: int
    links: int
    pictures: int  # since the block before
    controls: int


@dataclass
class Outline:
    blocks: list[Block] = field(default_factory=list)
    makeup: list[Makeup] = field(default_factory=list)  # of each block
    leads: list[str] = field(default_factory=list)  # for each block, the name of the inline elements that open it
    boxes: list[Box] = field(default_factory=list)  # in the order of their start tags; the first is the body
    listings: list[tuple[Node, Block]] = field(default_factory=list)  # the elements of the code blocks and tables
    hidden: list[Node] = field(default_factory=list)  # the inline elements that were passed over


def outline(body: Node) -> Outline:
    walk = _Walk()
    walk.box(body, "body")
    return walk.outline


def _describe(tag: str, attributes: Attributes) -> tuple[str, str, bool]:
    """Return an element's name and style, as a Box has them, and whether they are those of a menu."""
    get = attributes.get
    found = _describe_plainly(tag, get("class"), get("id"))
    if _TELLING.isdisjoint(attributes):
        return found
    name = found[0]
    for key in _ROLES:
        if value := get(key):
            name += f" 0{value[:30]}" if key in ("role", "size") else f" {value[:30]}"
    if "hidden" in attributes or get("aria-hidden") == "true" or HIDING.search(get("style") or ""):
        name += " 0hidden"
    return name, found[1], found[2] or get("role") == "navigation"


@functools.lru_cache(1 << 14)
def _describe_plainly(tag: str, classes: str | None, own_id: str | None) -> tuple[str, str, bool]:
    """A tag gets a 0 in front, to differ from a class of the same name."""
    name = f"0{tag} {(classes or '')[:_LONGEST_NAME]} {(own_id or '')[:_LONGEST_NAME]}"
    style = f"{tag} {(classes or '').partition(' ')[0].rstrip('0123456789')}"
    return name, style, tag not in ("body", "li") and bool(_MENU.search(name.lower()))


@functools.lru_cache(4096)
def _display(classes: str, style: str) -> str:
    if (_ONLY_FOR_SCREEN_READERS.search(classes) and not _SHOWN_AGAIN.search(classes)) or HIDING.search(style):
        return "none"
    return "block" if _OWN_LINE.search(classes) or _OWN_LINE.search(style) else "inline"


class _Walk:
    def __init__(self) -> None:
        self.outline = Outline()
        self._parts: list[str] = []  # of the block being read; it never starts with white space
        self._gap = 0  # where among the parts a space was last put between two elements
        self._lead = ""
        self._box, self._level = -1, 0
        self._in_link = self._in_bold = self._in_code = False
        self._linked = self._bold = self._links = self._pictures = self._controls = 0
        self._markers: Markers | None = None
        self._marker, self._indent, self._list_number = "", "", 0
        self._rows: _Rows | None = None
        self._lays_out = False  # the table being read holds what no table of data does

    def box(self, node: Node, tag: str) -> None:
        if self._parts:
            self._end_block()
        boxes, blocks, attributes = self.outline.boxes, self.outline.blocks, node.attributes
        parent, number, start = self._box, len(boxes), len(blocks)
        boxes.append(_OPEN)
        self._box, self._lead = number, ""
        name, style, may_be_menu = _describe(tag, attributes)
        if may_be_menu and self._menu(node):
            pass
        elif read := _READERS.get(tag):
            read(self, node, tag, attributes)
        else:
            self._children(node)
            if self._parts:
                self._end_block()
        self._box = parent
        if len(blocks) == start and number:
            del boxes[number:]
        else:
            boxes[number] = _new(Box, (parent, start, len(blocks), name, style))

    def _menu(self, node: Node) -> bool:
        """Menus are half of the elements of a page. One that is nearly all links becomes one block, unwalked."""
        if len(links := node.css("a")) < _FEWEST_IN_A_MENU or node.css_first("h1, pre, article, main") is not None:
            return False
        for unseen in node.css("script, style, svg"):
            unseen.decompose(recursive=False)
        texts = [text for link in links if (text := " ".join(link.text(separator=" ").split()))]
        linked = sum(map(len, texts))
        if linked < _LINKED_IN_A_MENU * len(node.text(strip=True)) or not 0 < linked < _LONGEST_LINK * len(texts):
            return False
        self._linked, self._links = linked, len(texts)
        self._add(Block("\n".join(texts)))
        return True

    def _read(self, parent: Node) -> None:
        self._children(parent)
        if self._parts:
            self._end_block()

    def _children(self, parent: Node) -> None:
        parts, node, after_element = self._parts, parent.first_child, None
        while node is not None:
            if (text := node.text_content) is not None:
                after_element = None
                if parts or (text and not text.isspace()):
                    parts.append(text)
                    if self._in_link:
                        self._linked += len(text.strip())
                    if self._in_bold:
                        self._bold += len(text.strip())
            elif (tag := node.tag or "") in BLOCKS:
                if parts and tag == "div" and _IN_LINE.search(f"{node.attrs.get('class')} {node.attrs.get('style')}"):
                    self._children(node)
                else:
                    self.box(node, tag)
            elif tag in _PHRASING:
                after_element = self._phrase(node, tag, after_element)
            elif tag == "br":
                self._break()
            else:
                self._other(node, tag)
            node = node.next

    def _phrase(self, node: Node, tag: str, before: str | None) -> str:
        """Read an inline element, and return its classes. `before` are those of an element that it touches."""
        attributes, parts = node.attributes, self._parts
        classes, style = attributes.get("class") or "", attributes.get("style") or ""
        if classes or style or "hidden" in attributes:
            display = "none" if "hidden" in attributes else _display(classes, style)
            if display == "none":
                if parts or node.css_first("p, div") is None:  # more than a phrase is shown by a click
                    self.outline.hidden.append(node)
                    return classes
            elif display == "block" and tag == "span":
                self._break(only_once=True)
                self._children(node)
                self._break(only_once=True)
                return classes
        start = len(parts)
        if not start and len(self._lead) < _LONGEST_NAME:
            self._lead += f" {_describe(tag, attributes)[0]}"
        if tag == "a" and "href" in attributes and not self._in_link:
            self._in_link, self._links, classes = True, self._links + 1, f"{classes} {node.mem_id}"
            self._children(node)
            self._in_link = False
        elif tag in _BOLD and not self._in_bold:
            self._in_bold = True
            self._children(node)
            self._in_bold = False
        elif tag in _CODE and not self._in_code:
            self._inline_code(node)
        else:
            self._children(node)
        if not parts:
            self._lead = ""
        elif 0 < start < len(parts) and not parts[start - 1][-1:].isspace():
            self._keep_apart(start, before, classes)
        return classes

    def _keep_apart(self, at: int, before: str | None, classes: str) -> None:
        last, own = self._parts[at - 1], "".join(self._parts[at : at + 3])
        if before is None:
            is_apart = joints.is_apart_from_text(last, own)
        else:
            is_apart = joints.are_apart(last, own, (before, classes), 0 < self._gap == at - 1 and " " not in last[1:])
        if is_apart:
            self._parts[at], self._gap = f" {self._parts[at]}", at

    def _inline_code(self, node: Node) -> None:
        blocks, start, count = self.outline.blocks, len(self._parts), len(self.outline.blocks)
        self._in_code = True
        self._children(node)
        self._in_code = False
        if len(blocks) == count and (code := "".join(self._parts[start:])).strip():
            before, after = code[: len(code) - len(code.lstrip())], code[len(code.rstrip()) :]
            self._parts[start:] = [f"{before}{CODE_MARK}{code.strip()}{CODE_MARK}{after}"]

    def _other(self, node: Node, tag: str) -> None:
        """A button or a page's own element is a block, unless it stands in a sentence."""
        self._pictures += tag in _PICTURES
        if tag in _CONTROLS:
            self._controls += 1
        if tag in UNSEEN or node.first_child is None:
            return
        if self._is_in_a_sentence(node, tag):
            if tag == "button" and self._parts:
                self._parts.append(" ")
            self._children(node)
        else:
            self.box(node, tag)

    def _is_in_a_sentence(self, node: Node, tag: str) -> bool:
        parts, after = self._parts, node.next
        if (parts and not parts[-1].isspace()) or (after is not None and (after.text_content or "").strip()):
            return True
        if tag == "button" or node.css_first("p, div, li") is not None:
            return False
        if parts or (node.parent is not None and node.parent.tag in _HOLD_SENTENCES):
            return True
        for _ in range(_NEAR_NODES):
            if after is None or after.tag in BLOCKS:
                break
            if (after.text_content or "").strip():
                return True
            after = after.next
        return False

    def _break(self, only_once: bool = False) -> None:
        """One <br> breaks a line, and two end a paragraph."""
        parts = self._parts
        while parts and (not parts[-1] or parts[-1].isspace()):
            parts.pop()
        if parts and parts[-1] != _BREAK:
            parts.append(_BREAK)
        elif parts and not only_once:
            self._end_block()

    def _end_block(self) -> None:
        text = "".join(self._parts).strip()
        if not text.isprintable() or "  " in text:
            if "\n" in text and not text.isascii():
                text = _BREAK_IN_CHINESE.sub(r"\1", text)
            text = " ".join(text.split())
            if _BREAK in text:
                text = "\n".join(filter(None, map(str.strip, text.split(_BREAK))))
        self._parts.clear()
        self._gap = 0
        if text.strip("\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff \n"):
            self._add(Block(text, Shape.HEADING, self._level) if self._level else Block(text))

    def _add(self, block: Block) -> None:
        if self._list_number:
            block.list_number = self._list_number
            if self._marker:
                block.starts_item = True
                block.marker, self._marker = "" if _OWN_MARK.match(block.text) else self._marker, ""
        found = self.outline
        found.blocks.append(block)
        found.leads.append(self._lead)
        found.makeup.append(
            _new(Makeup, (self._box, self._linked, self._bold, self._links, self._pictures, self._controls))
        )
        self._linked = self._bold = self._links = self._pictures = self._controls = 0
        self._lead = ""

    def _heading(self, node: Node, tag: str, _: Attributes) -> None:
        """One that was never closed holds the paragraphs after it too, and those are no headings."""
        outer, self._level, start = self._level, HEADINGS[tag], len(self.outline.blocks)
        self._read(node)
        self._level = outer
        for number, block in enumerate(self.outline.blocks[start:]):
            if block.shape is Shape.HEADING and len(block.text) > (_LONGEST_SUBTITLE if number else _LONGEST_HEADING):
                block.shape, block.level = Shape.PARAGRAPH, 0

    def _code(self, node: Node, _: str, attributes: Attributes) -> None:
        lines = [line.rstrip() for line in node.text().replace(CODE_MARK, "").split("\n")]
        if text := "\n".join(lines).strip("\n"):
            self._add(block := Block(text, Shape.CODE, language=attributes.get(LANGUAGE) or ""))
            self.outline.listings.append((node, block))
            self._lays_out = True

    def _list(self, node: Node, _: str, attributes: Attributes) -> None:
        outer = self._markers, self._list_number
        self._markers, self._list_number = Markers(node, attributes, self._indent), self._list_number or node.mem_id
        self._read(node)
        self._markers, self._list_number = outer

    def _item(self, node: Node, _: str, attributes: Attributes) -> None:
        outer = self._indent
        if self._markers and (mark := self._markers.next(attributes)):
            self._marker, self._indent = self._markers.indent + mark, self._markers.indent + " " * len(mark)
        self._read(node)
        self._marker, self._indent = "", outer

    def _row(self, node: Node, *_: object) -> None:
        if self._rows is not None:
            self._rows.append([])
        self._read(node)

    def _cell(self, node: Node, tag: str, attributes: Attributes) -> None:
        start = len(self.outline.blocks)
        self._read(node)
        if self._rows:
            self._rows[-1].append((start, len(self.outline.blocks), tag, attributes))

    def _table(self, node: Node, _: str, attributes: Attributes) -> None:
        outer, start = self._rows, len(self.outline.blocks)
        rows: _Rows = []
        self._rows, self._lays_out = rows, attributes.get("role") in ("presentation", "none")
        self._read(node)
        if not self._lays_out and len(self.outline.blocks) > start + 1:
            self._join_cells(node, rows)
        self._rows, self._lays_out = outer, self._lays_out or len(self.outline.blocks) > start

    def _join_cells(self, node: Node, rows: _Rows) -> None:
        """Make one block of a table of data."""
        found, ranges = self.outline, [cell[:2] for row in rows for cell in row]
        if not ranges or ranges[-1][1] != len(found.blocks) or ranges[0][0] == ranges[-1][1]:
            return
        start = ranges[0][0]
        cells = [
            [
                tables.Cell(
                    [line for block in found.blocks[first:end] for line in (block.marker + block.text).split("\n")],
                    tag == "th",
                    tables.span(attributes.get("colspan")),
                    tables.span(attributes.get("rowspan")),
                )
                for first, end, tag, attributes in row
            ]
            for row in rows
        ]
        total = Makeup(*map(sum, zip(*found.makeup[start:], strict=True)))
        characters = sum(len(block.text) for block in found.blocks[start:])
        is_in_cells = sum(end - first for first, end in ranges) == len(found.blocks) - start
        if is_in_cells and tables.holds_data(cells, total.linked / characters):
            del found.blocks[start:], found.makeup[start:], found.leads[start:]
            while len(found.boxes) > self._box + 1 and found.boxes[-1].start >= start:
                found.boxes.pop()
            self._linked, self._bold, self._links, self._pictures, self._controls = total[1:]
            self._add(block := Block("\n".join(map("\t".join, tables.grid(cells))), Shape.TABLE))
            found.listings.append((node, block))


_OPEN = Box(-1, 0, 0, "", "")
_READERS = {
    **dict.fromkeys(HEADINGS, _Walk._heading),
    **dict.fromkeys(_LISTS, _Walk._list),
    **dict.fromkeys(("td", "th"), _Walk._cell),
    "pre": _Walk._code,
    "li": _Walk._item,
    "tr": _Walk._row,
    "table": _Walk._table,
}
