"""Keeps raised and lowered text apart from its neighbours: 10^6, x_i, H₂O, and "in 1999[2]" for a footnote."""

import re

from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.mathml import grouped
from webtext.curate.extract.markup.nodes import Node, attribute, is_inside, text_beside

_SHIFTED = "sup, sub, span[style*=vertical-align], span[style*=relative], .superscript, .subscript, .sup, a[href^='#']"
_STYLE = re.compile(r"vertical-align: ?(sup|sub)|^(sup|sub)|\b(sup|sub)(?:er)?script\b")
_MOVED_UP = re.compile(r"(?<![\w-])top: ?-|vertical-align: ?(?:top|text-top|[\d.]*[1-9])")
_VARIABLE = re.compile(r"(?<!\w)[^\W\d]$")
_ENDING = re.compile(r"st|nd|rd|th|ers?|res?|ère|[eè]mes?|TM|SM|\W+", re.IGNORECASE)  # as in 1st, and in Name®
_FOOTNOTE = re.compile(r"\w{1,3}(?:[,–-] ?\d{1,3})*")
_SIGNED = re.compile(r"[-−–+][\d.]+|\d*[-−+]")
_PRICE = re.compile(r"[$€£] ?[\d,]+$")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_LONGEST = 30  # more than this is small print


def normalize_raised_text(elements: Elements) -> None:
    """Inner elements go first, so that a tower of exponents is grouped rightly."""
    for node in reversed(elements.select(_SHIFTED)):
        text = node.text()
        if (mark := " ".join(text.split())) and (kind := _kind(node, mark)):
            written = write_shifted(kind, mark, text_beside(node, before=True)[-20:])
            gap = " " if text[-1].isspace() or _would_join(written, text_beside(node, before=False)[:1]) else ""
            node.replace_with(f"{' ' * (text[0].isspace() and written[0] not in '^_')}{written}{gap}")


def _kind(node: Node, mark: str) -> str | None:
    if node.tag == "a":
        is_note = mark.isdecimal() and len(mark) <= 3 and text_beside(node, before=True)[-1:].strip()
        return "note" if is_note and not is_inside(node, "sup") else None
    match = _STYLE.search(f"{attribute(node, 'class')} {attribute(node, 'style')}")
    kind = node.tag if node.tag in ("sup", "sub") else match and match[match.lastindex or 0]
    if not kind and mark.isdecimal() and "font-size" in (style := attribute(node, "style")) and _MOVED_UP.search(style):
        kind = "sup" if text_beside(node, before=True)[-1:].isdigit() else None
    if kind == "sup" and _is_numerator(node):
        return "numerator"
    is_link = node.css_first("a") is not None or (node.parent is not None and node.parent.tag == "a" and not node.prev)
    return "note" if kind == "sup" and is_link and _FOOTNOTE.fullmatch(mark) else kind


def _is_numerator(node: Node) -> bool:
    """In <sup>1</sup>/<sub>2</sub>, the denominator has already become a text node of its own."""
    slash = node.next
    if slash is None or slash.text_content not in ("/", "⁄") or slash.next is None:
        return False
    return (slash.next.text_content or "").strip().isdecimal()


def write_shifted(kind: str, mark: str, before: str) -> str:
    """`kind` is "sup", "sub", "note" or "numerator", and `before` is the end of the text that the mark follows."""
    last = before[-1:]
    is_note = mark[0] == "[" or (mark[0] == "(" and not last.isdigit() and not _VARIABLE.search(before))
    if len(mark) > _LONGEST or is_note:
        return f" {mark}" if last.isalnum() and mark[0].isalnum() else mark
    if kind == "sub":
        if last in ("/", "⁄") or not last.strip():
            return mark
        is_chemical = mark.isascii() and mark.isdecimal() and (last.isalpha() or last == ")")
        return mark.translate(_LOWERED) if is_chemical else f"_{grouped(mark)}"
    if kind == "note" or (
        last in tuple(".,;:!?\"'”’") and _FOOTNOTE.fullmatch(mark) and not _PRICE.search(before[:-1])
    ):
        return f"[{mark}]"
    if _ENDING.fullmatch(mark) and mark not in "+-−":
        return mark
    if kind == "numerator":
        return f" {mark}" if last.isdigit() else mark
    if len(mark) == 2 and mark.isdecimal() and _PRICE.search(before.removesuffix(".")):
        return mark if last == "." else f".{mark}"
    return f"^{mark if _SIGNED.fullmatch(mark) else grouped(mark)}"


def _would_join(written: str, after: str) -> bool:
    last = written[-1]
    return after.isdigit() if last in "₀₁₂₃₄₅₆₇₈₉" else last.isalnum() and after.isalnum()
