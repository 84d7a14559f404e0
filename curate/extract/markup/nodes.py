"""What HTML's elements do to the flow of text, and small steps through a parsed page."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser
from selectolax.lexbor import LexborNode as Node

TEXT = "-text"  # the tag of a text node
HEADINGS = {f"h{level}": level for level in range(1, 7)}
# These start a new line in a browser.
BLOCKS = frozenset(
    """address article aside blockquote body caption center dd details dialog dir div dl dt fieldset figcaption figure
    footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main marquee menu nav noscript ol p plaintext pre
    search section summary table tbody td tfoot th thead tr ul xmp""".split()  # noqa: SIM905
)
# A reader sees nothing of what these hold, or not as text.
UNSEEN = frozenset(
    """-comment audio canvas datalist embed head iframe link map meta noembed noframes object rp rt script select style
    svg template textarea title video""".split()  # noqa: SIM905
)
SHADOW_ROOT = "shadow-root"  # our tag for a <template> whose content is shown
_STEPS = 12
_MATHML_PREFIX = re.compile(r"<(/?)(?:m|mml|mathml):")  # from XML, as in <mml:math>; HTML has no namespaces
# To HTML, all that follows one of these is its text, until an end tag that these pages do not have.
_SELF_CLOSED = re.compile(
    r"""<(?<!["'`]<)"""  # after a quote, it is a string in a script
    r"(script|style|title|textarea|iframe|select|object|video|audio|canvas)([\s/][^<>]*+)(?<=/)>(?![^<]*</\1)"
)
_UNCLOSED_FRAME = re.compile(r"<iframe\b[^<>]*+>(?=[^<]*</noscript)")
_SHADOW_ROOT_MODE = re.compile("shadow[rR]oot")
_TEMPLATE = re.compile(r"<(/?)template(?=[\s>])([^<>]*)>", re.IGNORECASE)


def parse(html: str) -> LexborHTMLParser:
    """With events, the time for a <select> would grow with the square of its options."""
    html = _MATHML_PREFIX.sub(r"<\1", html) if ":math" in html else html
    html = _UNCLOSED_FRAME.sub("", _SELF_CLOSED.sub(r"<\1\2></\1>", html))
    html = _with_shadow_roots(html) if _SHADOW_ROOT_MODE.search(html) else html
    return LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)


def _with_shadow_roots(html: str) -> str:
    """The parser keeps the content of a <template> out of the tree."""
    are_shown: list[bool] = []

    def renamed(tag: re.Match[str]) -> str:
        if tag[1]:
            return f"</{SHADOW_ROOT}>" if are_shown and are_shown.pop() else tag[0]
        are_shown.append("shadowroot" in tag[2].lower())
        return f"<{SHADOW_ROOT}>" if are_shown[-1] else tag[0]

    return _TEMPLATE.sub(renamed, html)


def attribute(node: Node, name: str) -> str:
    return node.attrs.get(name) or ""


def names_of(node: Node) -> str:
    return f"{attribute(node, 'class')} {attribute(node, 'id')}"


def is_inside(node: Node, *tags: str) -> bool:
    above = node.parent
    while above is not None and above.tag not in tags:
        above = above.parent
    return above is not None


def text_beside(node: Node, before: bool) -> str:
    """Return the nearest text on one side of a node, or "" at the edge of its line."""
    for _ in range(_STEPS):
        beside = node.prev if before else node.next
        reached = node.parent if beside is None else beside
        if reached is None or reached.tag in BLOCKS or reached.tag == "br":
            break
        if beside is not None and beside.tag not in UNSEEN and (text := beside.text()):
            return text
        node = reached
    return ""


def replace_with_text(node: Node, tag: str, text: str, attributes: dict[str, str] | None = None) -> None:
    """Put an element that holds only this text in a node's place."""
    element = node.parser.create_node(tag)
    element.insert_child(text)
    for name, value in (attributes or {}).items():
        element.attrs[name] = value
    node.replace_with(element)
