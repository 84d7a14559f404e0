"""Takes out of a page what a reader does not read: hidden blocks and struck-out text."""

import functools
import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser

from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import BLOCKS, UNSEEN, Node, attribute, is_inside, names_of

HIDING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|(?:left|top|right|text-indent)\s*:\s*-(?:\d{4}|999)",
    re.IGNORECASE,
)
_NO_ROOM = re.compile(r"(?<![\w-])(?:max-)?(?:height|width)\s*:\s*[01](?:px)?\s*(?:[;!]|$)", re.IGNORECASE)
_CLIPPED = re.compile(r"overflow\s*:\s*hidden", re.IGNORECASE)
_NO_LETTERS = re.compile(r"font-size\s*:\s*0(?:px|pt|r?em|%)?\s*(?:[;!]|$)", re.IGNORECASE)
_STRUCK = re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.IGNORECASE)
_STRUCK_CLASSES = frozenset({"line-through", "strikethrough", "text-decoration-line-through"})
_FOLDED = re.compile(
    r"accordion|collaps|expand|toggle|spoiler|(?<![a-z])(?:tabs?|pane|faq|more|fold)(?![a-z])|panel|answer|slide"
    r"|transcript|disclosure",
    re.IGNORECASE,
)
_STREAMED = re.compile(r"[\w-]*S:[0-9a-f]+")  # React sends a late part hidden under such an id, and then moves it
_OPENERS = "button, summary, label, [onclick], [aria-expanded], [role=button], [role=tab], a[href='#'], a[href^=javas]"
_POINTERS = ("aria-controls", "data-target", "data-bs-target", "data-toggle", "onclick", "href")
_PROSE, _SIBLINGS = 60, 8  # characters, and nodes on each side


def remove_unread(elements: Elements) -> None:
    openers, by_parent = _Openers(elements.tree), dict[int, bool]()
    for node in elements.select("del, s, strike, [hidden], [style], [class*=through]"):
        attributes, tag = node.attributes, node.tag
        classes = (attributes.get("class") or "").split()
        is_struck, is_hiding, has_no_letters = _read_style(attributes.get("style") or "")
        if is_struck or tag in ("del", "s", "strike") or not _STRUCK_CLASSES.isdisjoint(classes):
            _remove_struck(node)
        elif "hidden" in attributes or is_hiding or (has_no_letters and not _may_set_a_size(node)):
            if tag in UNSEEN or not node.text(strip=True):
                continue
            is_lost = _is_amid_prose(node, by_parent) and not openers.can_open(node)
            if is_lost and node.css_first("h1, main, math") is None:
                node.decompose(recursive=False)


def _remove_struck(node: Node) -> None:
    text = node.text()
    is_line_of_a_diff = text.startswith("-") and is_inside(node, "pre")
    if text and not is_line_of_a_diff and node.tag != "body":
        node.replace_with(" " if text != text.strip() or node.tag in BLOCKS else "")


@functools.lru_cache(4096)
def _read_style(style: str) -> tuple[bool, bool, bool]:
    """`opacity: 0` hides nothing here, since it is how text starts that fades in."""
    is_hiding = HIDING.search(style) or (_CLIPPED.search(style) and _NO_ROOM.search(style))
    return bool(_STRUCK.search(style)), bool(is_hiding), bool(_NO_LETTERS.search(style))


def _may_set_a_size(node: Node) -> bool:
    return any(inner.mem_id != node.mem_id for inner in node.css("[style], [class]"))


def _is_amid_prose(node: Node, by_parent: dict[int, bool]) -> bool:
    """With nothing shown beside it, an element stands where its parent does. `by_parent` keeps those answers."""
    beside, parent = _text_beside(node), node.parent
    if any(beside) or parent is None:
        return _outweighs(beside, node)
    if parent.mem_id not in by_parent:
        by_parent[parent.mem_id] = _outweighs(_text_beside(parent), parent)
    return by_parent[parent.mem_id]


def _text_beside(node: Node) -> list[int]:
    return [sum(len(one.text().strip()) for one in _shown_beside(node, before)) for before in (True, False)]


def _outweighs(beside: list[int], hidden: Node) -> bool:
    """A page that is hidden as a whole, or from its second paragraph on, waits for a script to show it."""
    hidden_length = len(hidden.text().strip())
    return sum(beside) >= max(_PROSE, hidden_length) or (min(beside) >= _PROSE and 4 * sum(beside) >= hidden_length)


def _shown_beside(node: Node, before: bool) -> Iterator[Node]:
    beside: Node | None = node
    for _ in range(_SIBLINGS):
        if (beside := beside and (beside.prev if before else beside.next)) is None:
            return
        is_hidden = beside.is_element_node and ("hidden" in beside.attrs or HIDING.search(attribute(beside, "style")))
        if not is_hidden and beside.tag not in UNSEEN and beside.tag not in ("nav", "header", "footer"):
            yield beside


class _Openers:
    """Knows whether a click or a script is meant to show a hidden element."""

    def __init__(self, tree: LexborHTMLParser) -> None:
        self._tree = tree
        self._targets: set[str] | None = None

    def can_open(self, node: Node) -> bool:
        attributes, node_id = node.attributes, node.id or ""
        if attributes.get("hidden") == "until-found" or attributes.get("role") in ("tabpanel", "region"):
            return True
        if (
            "aria-labelledby" in attributes
            or "data-state" in attributes
            or "x-show" in attributes
            or _STREAMED.fullmatch(node_id)
        ):
            return True
        if _FOLDED.search(names_of(node)) or (node.parent is not None and _FOLDED.search(names_of(node.parent))):
            return True
        return self._stands_by_an_opener(node) or (bool(node_id) and node_id in self._pointed_at())

    def _stands_by_an_opener(self, node: Node) -> bool:
        for before in (True, False):
            beside = next((one for one in _shown_beside(node, before) if not one.is_empty_text_node), None)
            is_element = beside is not None and beside.is_element_node
            if beside and is_element and (beside.tag == "dt" or beside.css_first(_OPENERS) is not None):
                return True
        return False

    def _pointed_at(self) -> set[str]:
        if self._targets is None:
            pointers = self._tree.css("[aria-controls], [data-target], [data-bs-target], [onclick], a[href^='#']")
            values = " ".join(attribute(node, name) for node in pointers for name in _POINTERS)
            self._targets = set(re.findall(r"[\w:-]+", values))
        return self._targets
