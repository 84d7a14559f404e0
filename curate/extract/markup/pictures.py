"""Writes a small picture that stands for a word as that word: an emoji, or a tick in a table."""

import re

from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import Node, attribute, text_beside

_PICTURES = "img[alt], [role=img][aria-label], td svg, td i[title], td i[aria-label], td span[aria-label]"
_PICTURES += ", td .sr-only, td .visually-hidden, td .screen-reader-text"
_EMOJI = re.compile(r"[\u2190-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff][^\w\s]{0,12}")
_SMILEY = re.compile(r"emoji|emoticon|smil(?:ey|ie)", re.IGNORECASE)
_ICON = re.compile(r"icon|inline|glyph|symbol", re.IGNORECASE)
_SAYS_NOTHING = re.compile(
    r"\.(?:gif|png|jpe?g|svg|webp)\b|\b(?:image|img|picture|photo|icon|logo|avatar|spacer|bullet|blank|pixel|external)\b"
    r"|^\W*$",
    re.IGNORECASE,
)
_SIZE = re.compile(r"(?<![\w-])(?:width|height)\s*:\s*(\d{1,5})(?:\.\d+)?(px|r?em)")
_LEAST_PIXELS, _MOST_PIXELS, _PIXELS_PER_EM = 6, 64, 16
_LONGEST = 40  # characters of a label


def write_out_pictures(elements: Elements) -> None:
    for node in elements.select(_PICTURES):
        if 0 < len(label := _label(node)) <= _LONGEST and (written := _written(node, label)):
            node.replace_with(written)


def _label(node: Node) -> str:
    if node.tag == "img":
        return attribute(node, "alt").strip()
    text, label = node.text().strip(), attribute(node, "aria-label") or attribute(node, "title")
    if node.tag == "svg":
        return label or (text if node.css_first("title") is not None else "")
    return ("" if text else label) if label else text


def _written(node: Node, label: str) -> str:
    before, after = text_beside(node, before=True), text_beside(node, before=False)
    if _EMOJI.fullmatch(label):
        return label if before.strip() or after.strip() or _is_alone_in_a_cell(node) else ""
    sizes, names = _pixels(node), f"{attribute(node, 'class')} {attribute(node, 'src')[:200]}"
    if not all(_LEAST_PIXELS <= size <= _MOST_PIXELS for size in sizes[-1:]):
        return ""
    if _SMILEY.search(names) and not label[0].isalnum():  # as in :-)
        return f" {label} " if before.strip() or after.strip() else ""
    if _SAYS_NOTHING.search(label):
        return ""
    if not before.strip() and not after.strip():
        return label if _is_alone_in_a_cell(node) else ""
    is_small = bool(sizes) or _ICON.search(names) or _SMILEY.search(names) or " " not in label
    is_mid_sentence = before.strip() and before.rstrip()[-1] not in ".!?|" and not after.lstrip()[:1].isupper()
    is_repeated = label.lower() in f"{before[-2 * _LONGEST :]} {after[: 2 * _LONGEST]}".lower()
    if is_small and is_mid_sentence and after.strip() and not is_repeated and "sr-only" not in names:
        return f"{' ' if before[-1].isalnum() else ''}{label}{' ' if after[0].isalnum() else ''}"
    return ""


def _pixels(node: Node) -> list[int]:
    """Return the stated width and height. The height comes last, since a word can be wide."""
    stated = (attribute(node, name).removesuffix("px") for name in ("width", "height"))
    sizes = [int(size) for size in stated if size.isascii() and size.isdecimal() and len(size) < 6]
    styled = _SIZE.findall(attribute(node, "style"))
    return sizes or [int(size) * (1 if unit == "px" else _PIXELS_PER_EM) for size, unit in styled]


def _is_alone_in_a_cell(node: Node) -> bool:
    """A picture in a link is a button, and one in a row without words only decorates the page."""
    cell = node.parent
    for _ in range(3):
        if cell is not None and cell.tag in ("span", "div", "p", "center", "picture", "i", "b", "strong"):
            cell = cell.parent
    if cell is None or cell.tag not in ("td", "th") or cell.text().strip() != node.text().strip():
        return False
    first = cell.parent and cell.parent.css_first("td, th")
    beside = first if first is not None and first.mem_id != cell.mem_id else cell.parent
    return beside is not None and 0 < len(beside.text().strip()) < 300
