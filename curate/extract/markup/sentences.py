"""Mends what a page's styling does to its sentences: side notes, drop caps and line breaks that a style keeps."""

import re
from collections.abc import Iterator

from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import (
    BLOCKS,
    TEXT,
    UNSEEN,
    Node,
    attribute,
    is_inside,
    names_of,
    text_beside,
)

_NOTES = "span[class*=note], small[class*=note], span[class*=tip], span[class*=popover], span[class*=aside]"
_NOTES += ", span[style*=float], span[role=note], span[role=doc-footnote], [role=tooltip], label.margin-toggle"
_SURE_NOTE = re.compile(r"(?:side|margin)[-_]?note(?![\w-])|footnote[-_]*(?:text|content|body)", re.IGNORECASE)
_TOOLTIP = re.compile(r"(?:tool-?tip|popover)[-_]*(?:text|content|body|box|inner|bubble|popup)", re.IGNORECASE)
_CAPS = "[class*=cap], [class*=initial], [class*=lett], [class*=float], [style*=float], img[alt]"
_CAP_NAME = re.compile(r"drop[-_]?cap|(?<![a-z])caps?(?![a-z])|capital|initial|letter|lettrine", re.IGNORECASE)
_CAP = re.compile(r"""["'“‘«„¿¡]? ?[^\W\d_]['’]?""")
_ONE_LETTER_WORDS = "AIOEYUÀÈÉАВИКОСУЯWZVSK"
_KEEPS_BREAKS = re.compile(r"white-?space\s*[:-]\s*(?:pre|break-spaces)|white-space-collapse\s*:\s*preserve", re.I)
_STEPS, _FEWEST_WORDS = 30, 5


def set_notes_apart(elements: Elements) -> None:
    """A side note goes into brackets. A tooltip, which shows only under the pointer, is left out."""
    for node in reversed(elements.select(_NOTES)):
        text, names = " ".join(node.text().split()), names_of(node)
        if node.tag == "label":  # the mark that opens a note on a small screen
            node.decompose(recursive=False)
        elif attribute(node, "role") == "tooltip" or _TOOLTIP.search(names):
            if text_beside(node, before=True).strip():
                node.decompose(recursive=False)
        elif _is_note(node, text, names):
            node.replace_with(f" {text}" if text[0] in "([" else f" ({text})")


def _is_note(node: Node, text: str, names: str) -> bool:
    """The word that a note explains often has such a name too, but a space stands before that."""
    if len(text) < 4 or not any(map(str.isalpha, text)) or node.css_first("p, div, li, pre") is not None:
        return False
    before = text_beside(node, before=True)
    if _SURE_NOTE.search(names) or attribute(node, "role"):
        return bool(before.strip())
    is_glued = before[-1:].isalnum() or before[-1:] in (".", ",", ";")
    return is_glued and before[-1] < "\u2e80" and not node.text()[0].isspace() and "multip" not in names


def join_drop_caps(elements: Elements) -> None:
    for node in elements.select(_CAPS):
        if node.tag == "img":
            letter = attribute(node, "alt").strip()
        elif (first := node.first_child) is not None and (first.next is None or first.next.next is None):
            letter = node.text().strip()
        else:
            continue
        if len(letter) <= 4 and letter.isupper() and _CAP.fullmatch(letter) and _may_be_cap(node):
            _join(node, letter)


def _may_be_cap(node: Node) -> bool:
    is_marked = (node.tag == "img" and not is_inside(node, "a", "button")) or _CAP_NAME.search(names_of(node))
    is_floated = "float" in attribute(node, "style") + attribute(node, "class")
    return bool(is_marked or is_floated) and node.tag not in ("td", "th", "li", "dt", "h2", "h3", "h4")


def _join(cap: Node, letter: str) -> None:
    """The initial in an avatar is followed by a name, and a drop cap by the rest of a sentence."""
    rest = next((node for node in _after(cap) if node.tag == TEXT and node.text().strip()), None)
    if rest is None:
        return
    text = rest.text()
    word = text.split()[0]
    paragraph = rest
    while paragraph.tag not in BLOCKS and paragraph.parent is not None:
        paragraph = paragraph.parent
    is_a_sentence = len(text.split()) >= _FEWEST_WORDS or len(paragraph.text().split()) >= _FEWEST_WORDS
    if is_a_sentence and (word[0].islower() or word.isupper() or word[0] in "'’"):
        is_apart = text[0].isspace() or cap.text()[-1:] == " " or (cap.next is not None and cap.next.text() == " ")
        is_word = is_apart and letter[-1] in _ONE_LETTER_WORDS[: 3 if text.isascii() else None]
        rest.replace_with(f"{letter}{' ' if is_word else ''}{text.lstrip()}")
        cap.decompose(recursive=False)


def _after(node: Node) -> Iterator[Node]:
    """Yield the next few nodes after this one's end, in the order of the source."""
    reached: Node | None = node
    enters = False
    for _ in range(_STEPS):
        if reached is None:
            return
        if enters and reached.first_child is not None and reached.tag not in UNSEEN:
            reached = reached.first_child
        elif reached.next is not None:
            reached, enters = reached.next, True
        else:
            reached, enters = reached.parent, False
            continue
        yield reached


def keep_line_breaks(elements: Elements) -> None:
    """Where a style keeps the line breaks of the source, they become <br>."""
    for node in elements.select("[style*=white-space], [class*=whitespace-]"):
        if _KEEPS_BREAKS.search(f"{attribute(node, 'style')} {attribute(node, 'class')}") and node.tag != "pre":
            _break_lines(node)


def _break_lines(parent: Node) -> None:
    for node in [*parent.iter(include_text=True)]:
        if node.tag == TEXT:
            *lines, last = node.text().split("\n")
            for line in lines:
                node.insert_before(line)
                node.insert_before(node.parser.create_node("br"))
            if lines:
                node.replace_with(last)
        elif node.tag not in UNSEEN and node.tag != "pre":
            has_its_own_rule = "white-space" in attribute(node, "style") or "whitespace-" in attribute(node, "class")
            if not has_its_own_rule:
                _break_lines(node)
