"""Cuts a prepared page into blocks of text, in one walk, and notes the elements that hold them."""

import re
from collections.abc import Callable

from webtext.curate.extract.block import Block, Shape
from webtext.curate.extract.markup import joints, tables
from webtext.curate.extract.markup.attributes import LONGEST_NAME, describe, display_of
from webtext.curate.extract.markup.code import LANGUAGE
from webtext.curate.extract.markup.lists import Attributes, Markers
from webtext.curate.extract.markup.menus import menu_entries
from webtext.curate.extract.markup.nodes import BLOCKS, HEADINGS, UNSEEN, Node
from webtext.curate.extract.markup.outline import Box, Makeup, Outline
from webtext.curate.extract.markup.white_space import BREAK, collapsed
from webtext.curate.text.code import CODE_MARK

_PHRASING = frozenset(
    """a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q ruby s samp small span strike
    strong sub sup time tt u var wbr""".split()  # noqa: SIM905
)
_BOLD, _CODE, _LISTS = ("b", "strong"), ("code", "kbd", "samp", "tt"), ("ul", "ol", "menu", "dir")
_ITALIC = ("i", "em")
_PICTURES, _CONTROLS = ("img", "picture", "iframe", "video"), ("input", "select", "textarea", "button")
_IN_LINE = re.compile(r"(?:^| |display: ?)(?:d-)?inline(?![\w-])")
_OWN_MARK = re.compile(r"(?:\w+ )?\d+[.):](?!\d)|[-–•·*▪●✓✔] ")
_SITE_AND_FOLDER = re.compile(r"(?:[a-z]*://[^/]{0,30})?[/.]*[a-z]{0,12}")
_HOLD_SENTENCES = frozenset({"p", *HEADINGS, *_PHRASING} - {"a", "span"})
_new = tuple.__new__  # makes a named tuple in a third of the time
_NEAR_NODES = 8
# Shadow roots can nest a page more deeply than its markup may. Python's limit of calls, at three for each level,
# does not hold for compiled code, so the walk has a lower one of its own.
_DEEPEST = 260
_LONGEST_HEADING, _LONGEST_SUBTITLE = 300, 100


def outline_of(body: Node) -> Outline:
    walk = _Walk()
    walk.box(body, "body")
    return walk.outline


class _Walk:
    def __init__(self) -> None:
        self.outline = Outline()
        self._parts: list[str] = []  # of the block being read; it never starts with white space
        self._gap = 0  # where among the parts a space was last put between two elements
        self._lead = ""
        self._box, self._level, self._depth = -1, 0, 0
        self._in_link = self._in_bold = self._in_italic = self._in_code = False
        self._linked = self._bold = self._italic = self._links = self._pictures = self._controls = self._rules = 0
        self._markers: Markers | None = None
        self._marker, self._indent, self._list_number = "", "", 0
        self._rows: list[list[tables.Place]] | None = None
        self._lays_out = False  # the table being read holds what no table of data does

    def box(self, node: Node, tag: str) -> None:
        self._end_block()
        boxes, blocks, attributes = self.outline.boxes, self.outline.blocks, node.attributes
        parent, number, start = self._box, len(boxes), len(blocks)
        boxes.append(_OPEN)
        self._box, self._lead = number, ""
        name, style, may_be_menu = describe(tag, attributes)
        if may_be_menu and (entries := menu_entries(node)):
            self._linked, self._links = sum(map(len, entries)), len(entries)
            self._add(Block("\n".join(entries)))
        elif read := _READERS.get(tag):
            read(self, node, tag, attributes)
        else:
            self._children(node)
            self._end_block()
        self._box = parent
        if len(blocks) == start and number:
            del boxes[number:]
        else:
            boxes[number] = _new(Box, (parent, start, len(blocks), name, style))

    def _children(self, parent: Node) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise RecursionError("The page is nested too deeply.")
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
                    if self._in_italic:
                        self._italic += len(text.strip())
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
        self._depth -= 1

    def _phrase(self, node: Node, tag: str, before: str | None) -> str:
        """Read an inline element, and return its classes. `before` are those of an element that it touches."""
        attributes, parts = node.attributes, self._parts
        classes, style = attributes.get("class") or "", attributes.get("style") or ""
        if classes or style or "hidden" in attributes:
            display = "none" if "hidden" in attributes else display_of(classes, style)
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
        if not start and len(self._lead) < LONGEST_NAME:
            self._lead += f" {describe(tag, attributes)[0]}"
        if tag == "a" and "href" in attributes and not self._in_link:
            if not self._links and (target := _SITE_AND_FOLDER.match(attributes["href"] or "")):
                self._lead += f" {target[0]}"
            self._in_link, self._links, classes = True, self._links + 1, f"{classes} {node.mem_id}"
            self._children(node)
            self._in_link = False
        elif tag in _BOLD and not self._in_bold:
            self._in_bold = True
            self._children(node)
            self._in_bold = False
        elif tag in _ITALIC and not self._in_italic:
            self._in_italic = True
            self._children(node)
            self._in_italic = False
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
        last, head = self._parts[at - 1], "".join(self._parts[at : at + 3])
        if before is None:
            is_apart = joints.is_apart_from_text(last, head)
        else:
            is_apart = joints.are_apart(last, head, (before, classes), 0 < self._gap == at - 1 and " " not in last[1:])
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
        if parts and parts[-1] != BREAK:
            parts.append(BREAK)
        elif parts and not only_once:
            self._end_block()

    def _end_block(self) -> None:
        if not self._parts:
            return
        text = collapsed("".join(self._parts))
        self._parts.clear()
        self._gap = 0
        if text:
            self._add(Block(text, Shape.HEADING, self._level) if self._level else Block(text))

    def _add(self, block: Block) -> None:
        if self._list_number:
            block.list_number = self._list_number
            if self._marker:
                block.starts_item = True
                block.marker, self._marker = "" if _OWN_MARK.match(block.text) else self._marker, ""
        outline = self.outline
        outline.blocks.append(block)
        outline.leads.append(self._lead)
        amounts = self._linked, self._bold, self._italic, self._links, self._pictures, self._controls, self._rules
        outline.makeup.append(_new(Makeup, (self._box, *amounts)))
        self._linked = self._bold = self._italic = self._links = self._pictures = self._controls = self._rules = 0
        self._lead = ""

    def _heading(self, node: Node, tag: str, _: Attributes) -> None:
        """One that was never closed holds the paragraphs after it too, and those are no headings."""
        outer, self._level, start = self._level, HEADINGS[tag], len(self.outline.blocks)
        self._children(node)
        self._end_block()
        self._level = outer
        for number, block in enumerate(self.outline.blocks[start:]):
            if block.shape is Shape.HEADING and len(block.text) > (_LONGEST_SUBTITLE if number else _LONGEST_HEADING):
                block.shape, block.level = Shape.PARAGRAPH, 0

    def _rule(self, *_: object) -> None:
        self._rules += 1

    def _code(self, node: Node, _: str, attributes: Attributes) -> None:
        lines = [line.rstrip() for line in node.text().replace(CODE_MARK, "").split("\n")]
        if text := "\n".join(lines).strip("\n"):
            self._add(block := Block(text, Shape.CODE, language=attributes.get(LANGUAGE) or ""))
            self.outline.listings.append((node, block))
            self._lays_out = True

    def _list(self, node: Node, _: str, attributes: Attributes) -> None:
        outer = self._markers, self._list_number
        self._markers, self._list_number = Markers(node, attributes, self._indent), self._list_number or node.mem_id
        self._children(node)
        self._end_block()
        self._markers, self._list_number = outer

    def _item(self, node: Node, _: str, attributes: Attributes) -> None:
        outer = self._indent
        if self._markers and (mark := self._markers.next(attributes)):
            self._marker, self._indent = self._markers.indent + mark, self._markers.indent + " " * len(mark)
        self._children(node)
        self._end_block()
        self._marker, self._indent = "", outer

    def _row(self, node: Node, *_: object) -> None:
        if self._rows is not None:
            self._rows.append([])
        self._children(node)
        self._end_block()

    def _cell(self, node: Node, tag: str, attributes: Attributes) -> None:
        start = len(self.outline.blocks)
        self._children(node)
        self._end_block()
        if self._rows:
            self._rows[-1].append(tables.Place(start, len(self.outline.blocks), tag, attributes))

    def _table(self, node: Node, _: str, attributes: Attributes) -> None:
        outer, start = self._rows, len(self.outline.blocks)
        rows: list[list[tables.Place]] = []
        self._rows, self._lays_out = rows, attributes.get("role") in ("presentation", "none")
        self._children(node)
        self._end_block()
        if not self._lays_out and len(self.outline.blocks) > start + 1:
            self._join_cells(node, rows)
        self._rows, self._lays_out = outer, self._lays_out or len(self.outline.blocks) > start

    def _join_cells(self, node: Node, rows: list[list[tables.Place]]) -> None:
        """Make one block of a table of data."""
        outline = self.outline
        if table := tables.as_one_text(outline, rows):
            start, text, total = table
            del outline.blocks[start:], outline.makeup[start:], outline.leads[start:]
            while len(outline.boxes) > self._box + 1 and outline.boxes[-1].start >= start:
                outline.boxes.pop()
            self._linked, self._bold, self._italic, self._links, self._pictures, self._controls, self._rules = total[1:]
            self._add(block := Block(text, Shape.TABLE))
            outline.listings.append((node, block))


_OPEN = Box(-1, 0, 0, "", "")
_READERS: dict[str, Callable[[_Walk, Node, str, Attributes], None]] = {
    **dict.fromkeys(HEADINGS, _Walk._heading),
    **dict.fromkeys(_LISTS, _Walk._list),
    **dict.fromkeys(("td", "th"), _Walk._cell),
    "pre": _Walk._code,
    "hr": _Walk._rule,
    "li": _Walk._item,
    "tr": _Walk._row,
    "table": _Walk._table,
}
