"""Puts each formula into the text once: as $TeX$ where the page has it, and otherwise as read from its MathML."""

import re
from urllib.parse import unquote, unquote_plus

from webtext.curate.extract.markup import mathml
from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import TEXT, Node, attribute, is_inside, parse, replace_with_text
from webtext.curate.extract.markup.renderings import read_rendering

# KaTeX, MathJax and MediaWiki wrap several forms of one formula in these.
_WRAPPERS = ".katex-display, .katex, mjx-container, .mwe-math-element, .MathJax_Display, .MathJax, .MathJax_CHTML"
_WRAPPERS += ", .mjx-chtml, .MathJax_SVG"
_SOURCE = "script[type^='math/']"  # MathJax 2 puts its renderings right before this
_RENDERING = re.compile(r"MathJax|mjx-", re.IGNORECASE)
_PICTURE_CLASS = re.compile(r"(?<![a-z])(?:(?:la)?tex|math|equation|formula|eqn|ql-img)(?![a-z])", re.IGNORECASE)
_PICTURE_ADDRESS = re.compile(r"(?<![a-z-])(?:latex|mathtex|mimetex|tex)[./?]|codecogs|/math/|cht=tx|/equation[/?_]")
_TEX = re.compile(r"\\[A-Za-z]+[{_^]|\\(?:displaystyle|alpha|beta|pi|sum|int|cdot|times|left)\b|^\$.*[^\d ].*\$$")
_EQUATION = re.compile(r"(?:(?![^\W\d]{4})[\w +*/^=<>().,{}−×·-]){3,200}")  # without a real word
_IN_A_PARAMETER = re.compile(r"(?:[?&](?:latex|tex|math|formula|chl)|math\.[\w.]+/?\?(?:from|inline))=([^&]+)")
_AS_THE_QUERY = re.compile(r"(?:\.latex|\.image|tex\.cgi|/(?:mime|math)tex)\?(.+)|upmath\.me/(?:svg|png)/(.+)")
_PICTURE_OPTIONS = re.compile(r"\\(?:dpi|bg|fg)\{\w+\}|\\(?:bg_|fn_)[a-z]+|\\(?:inline|tiny|small|large|LARGE|huge)\b")
_DELIMITED = re.compile(r"\$\$(.*)\$\$|\$(.*)\$|\\\((.*)\\\)|\\\[(.*)\\\]|\{\\(?:display|text)style (.*)\}")


def normalize_formulas(elements: Elements) -> None:
    _normalize_typeset(elements)
    for picture in elements.select("img"):
        if _shows_formula(picture):
            _replace(picture, attribute(picture, "alt"), is_display=False)
        elif tex := _tex_in_address(attribute(picture, "src")):
            _replace(picture, tex, is_display=False)


def _normalize_typeset(elements: Elements) -> None:
    for script in elements.select(_SOURCE):
        _remove_renderings(script)
        kind, source = attribute(script, "type").lower(), script.text()
        if "mml" not in kind:
            _replace(script, source, is_display="display" in kind)
        elif math := parse(source).css_first("math"):
            script.replace_with(f" {mathml.linear(math)} ")
    for node in elements.select(f"{_WRAPPERS}, math"):
        math = node.css_first("math") or _stated_mathml(node)
        is_display = "isplay" in attribute(node, "class") or attribute(node, "display") in ("block", "true")
        is_display = is_display or (math is not None and attribute(math, "display") == "block")
        if tex := _tex_of(node, math):
            _replace(node, tex, is_display)
        elif math is not None:
            _put(node, mathml.linear(math), is_display)
        elif is_inside(node, "body") and (drawn := read_rendering(node)):  # else an outer wrapper has replaced it
            _put(node, drawn, is_display)


def _stated_mathml(node: Node) -> Node | None:
    frame = node.css_first("[data-mathml]")
    return None if frame is None else parse(attribute(frame, "data-mathml")).css_first("math")


def _tex_in_address(address: str) -> str:
    """Services that draw a formula get its TeX in the address."""
    is_a_chart = "chl=" in address and "cht=tx" not in address
    if is_a_chart or ("?" not in address and "upmath" not in address):
        return ""
    if match := _AS_THE_QUERY.search(address[:4000]):
        tex = unquote(match[1] or match[2]).replace("&space;", " ").replace("&plus;", "+")
    else:
        tex = unquote_plus(match[1]) if (match := _IN_A_PARAMETER.search(address[:4000])) else ""
    return _PICTURE_OPTIONS.sub("", tex)


def _remove_renderings(script: Node) -> None:
    node = script.prev
    while node is not None and (node.is_empty_text_node or _is_rendering(node)):
        before = node.prev
        if node.tag != TEXT:
            node.decompose(recursive=False)
        node = before


def _is_rendering(node: Node) -> bool:
    if node.tag == "noscript":
        return node.css_first("img") is not None
    return node.is_element_node and node.tag != "script" and bool(_RENDERING.match(attribute(node, "class")))


def _tex_of(node: Node, math: Node | None) -> str:
    if annotation := node.css_first("annotation[encoding*=tex i]:not([encoding*=text i])"):
        return annotation.text()
    if math is not None and attribute(math, "alttext") and ("\\" in attribute(math, "alttext") or not math.text()):
        return attribute(math, "alttext")
    return attribute(source, "data-latex") if (source := node.css_first("[data-latex]")) else ""


def _shows_formula(picture: Node) -> bool:
    attributes = picture.attributes
    alt = attributes.get("alt") or ""
    if not alt or _TEX.search(alt) or ("=" in alt and _EQUATION.fullmatch(alt)):
        return bool(alt)
    is_named = _PICTURE_CLASS.search(attributes.get("class") or "") or _PICTURE_ADDRESS.search(
        (attributes.get("src") or "")[:200]
    )
    is_short = len(alt) <= 12 and not _tex_in_address(attributes.get("src") or "")  # else it may only say "formula"
    return bool(is_named) and (is_short or any(mark in alt for mark in "\\^_=+<>{"))


def _replace(node: Node, tex: str, is_display: bool) -> None:
    tex = " ".join(tex.replace("% <![CDATA[", "").replace("%]]>", "").split())
    if match := _DELIMITED.fullmatch(tex):
        tex = match[match.lastindex or 0].strip()
    delimiter = "$$" if is_display else "$"
    _put(node, f"{delimiter}{tex}{delimiter}" if tex else "", is_display)


def _put(node: Node, formula: str, is_display: bool) -> None:
    """One on a line of its own stays in the block of its sentence."""
    replace_with_text(node, "span", formula, {"style": "display:block"} if is_display else None)
