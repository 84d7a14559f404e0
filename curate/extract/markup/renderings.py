"""Reads the structure of a formula back from what KaTeX or MathJax drew, for pages that have no MathML or TeX of it."""

import html
import re
import unicodedata

from webtext.curate.extract.markup import mathml
from webtext.curate.extract.markup.nodes import TEXT, Node, attribute, parse

_GLYPH = re.compile(r"mjx-c([0-9A-F]{2,5})\b")
_TOP = re.compile(r"(?<![\w-])top:\s*(-?\d+(?:\.\d+)?)em")
_TOKENS = ("mi", "mn", "mo", "mtext")
_SCRIPTS = ("msub", "msup", "msubsup", "munder", "mover", "munderover")
# The `top`, in ems, that KaTeX and MathJax 2 give a script which is neither raised nor lowered.
_KATEX_BASELINE, _MATHJAX_BASELINE = -2.7, -4.0


def read_rendering(node: Node) -> str:
    drawn = _katex(node) if "katex" in attribute(node, "class") else _mathjax(node)
    math = parse(f"<math>{drawn}</math>").css_first("math")
    return "" if math is None else mathml.linear(math)


def _token(tag: str, text: str) -> str:
    """Letters are drawn with the italic ones that Unicode has for mathematics."""
    text = "".join(unicodedata.normalize("NFKC", one) if one > "\uffff" or one == "ℎ" else one for one in text)
    text = text.replace("\u200b", "").strip()
    return f"<{tag}>{html.escape(text)}</{tag}>" if text else ""


def _element(tag: str, *parts: str) -> str:
    return f"<{tag}>{''.join(f'<mrow>{part}</mrow>' for part in parts)}</{tag}>"


def _scripted(base: str, lower: str, upper: str) -> str:
    if lower and upper:
        return _element("msubsup", base, lower, upper)
    return _element("msub" if lower else "msup", base, lower or upper) if lower or upper else base


def _top(node: Node) -> float:
    match = _TOP.search(attribute(node, "style"))
    return float(match[1]) if match else 0.0


def _katex(node: Node) -> str:
    if node.tag == TEXT:
        text = node.text()
        return _token("mn" if text[:1].isdigit() else "mi" if text[:1].isalpha() else "mo", text)
    if not node.is_element_node or node.tag == "svg":
        return ""
    classes = attribute(node, "class").split()
    if "mfrac" in classes and len(rows := _katex_rows(node)) == 2:
        return _element("mfrac", rows[1][1], rows[0][1])
    if "op-limits" in classes and (rows := _katex_rows(node)):
        stack = [row for _, row in rows]
        at = next((at for at, (row, _) in enumerate(rows) if row.css_first(".mtight") is None), 0)
        return _scripted(stack[at], "".join(stack[:at]), "".join(stack[at + 1 :]))
    parts: list[str] = []
    for child in node.iter(include_text=True):
        if child.is_element_node and "msupsub" in attribute(child, "class"):
            rows = _katex_rows(child)
            lower = rows.pop(0)[1] if len(rows) > 1 or (rows and _top(rows[0][0]) > _KATEX_BASELINE) else ""
            parts[-1:] = [_scripted("".join(parts[-1:]), lower, "".join(row for _, row in rows))]
        elif part := _katex(child):
            parts.append(part)
    return _element("msqrt", "".join(parts)) if "sqrt" in classes else "".join(parts)


def _katex_rows(node: Node) -> list[tuple[Node, str]]:
    """Return what is stacked, from the bottom up."""
    stack = node.css_first(".vlist")
    return [(row, drawn) for row in (stack.iter() if stack is not None else ()) if (drawn := _katex(row))]


def _kind(node: Node) -> str:
    """Each output of MathJax keeps the name of the MathML element: in an attribute, the tag or a class."""
    tag = node.tag or ""
    name = tag if tag.startswith("mjx-") else attribute(node, "class").partition(" ")[0]
    return attribute(node, "data-mml-node") or name.lower().removeprefix("mjx-").removeprefix("mjxp-")


def _mathjax(node: Node) -> str:
    kind = _kind(node)
    if kind in _TOKENS:
        codes = [attribute(glyph, "data-c") for glyph in node.css("[data-c]")] or _GLYPH.findall(node.html or "")
        points = (int(code, 16) for code in codes if re.fullmatch("[0-9A-Fa-f]{2,5}", code))
        return _token(kind, node.text() or "".join(chr(point) for point in points if not 0xD800 <= point < 0xE000))
    if kind == "surd":
        return ""
    if kind == "msqrt":
        return _element("msqrt", "".join(part for _, part in _parts(node)).replace("<mo>√</mo>", "", 1))
    parts = _parts(node)
    if kind == "mfrac" and len(parts) == 2:
        return _element("mfrac", parts[0][1], parts[1][1])
    if kind in _SCRIPTS and len(parts) > 1:
        by_place = dict(zip(_places(kind, [place for place, _ in parts]), (part for _, part in parts), strict=False))
        return _scripted(*(by_place.get(place, "") for place in ("base", "lower", "upper")))
    return "".join(part for _, part in parts)


def _parts(parent: Node, place: str = "") -> list[tuple[str, str]]:
    """Return the nearest MathML elements inside, each with the place that the wrappers around it give it."""
    parts = []
    for node in (node for node in parent.iter() if node.is_element_node):
        kind = _kind(node)
        if kind.startswith("m") or kind in ("texatom", "TeXAtom", "surd"):
            parts += [(place, drawn)] if (drawn := _mathjax(node)) else []
        elif kind in ("sup", "over") or _top(node) < _MATHJAX_BASELINE - 0.2:
            parts += _parts(node, "upper")
        elif kind in ("sub", "under") or _MATHJAX_BASELINE + 0.1 < _top(node) < _MATHJAX_BASELINE + 1.5:
            parts += _parts(node, "lower")
        else:
            parts += _parts(node, place)
    return parts


def _places(kind: str, stated: list[str]) -> list[str]:
    if stated.count("") == 1:
        return [place or "base" for place in stated]
    return ["base", "upper", "lower"] if kind in ("msup", "mover", "msubsup") else ["base", "lower", "upper"]
