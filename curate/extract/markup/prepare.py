"""Rewrites a page's tree so that its text means what a reader sees."""

import re

from webtext.curate.extract.markup.code import normalize_code
from webtext.curate.extract.markup.consent import remove_consent_dialogs
from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.formulas import normalize_formulas
from webtext.curate.extract.markup.hidden import remove_unread
from webtext.curate.extract.markup.nodes import HEADINGS, SHADOW_ROOT, Node
from webtext.curate.extract.markup.pictures import write_out_pictures
from webtext.curate.extract.markup.raised import normalize_raised_text
from webtext.curate.extract.markup.sentences import join_drop_caps, keep_line_breaks, set_notes_apart
from webtext.curate.extract.markup.shadow import compose_shadow_roots

_NOT_A_LETTER = re.compile(r"[\W\d_]+")
_PERMALINKS = frozenset({"#", "¶", "§", "🔗", "\u200b", "\uf0c1"})


def prepare(elements: Elements) -> None:
    if shadow_roots := elements.select(SHADOW_ROOT):
        compose_shadow_roots(shadow_roots)
        elements = Elements(elements.tree)  # some are copies now
    normalize_formulas(elements)  # before their hidden sources go
    remove_consent_dialogs(elements)
    remove_unread(elements)
    normalize_code(elements)
    keep_line_breaks(elements)
    join_drop_caps(elements)
    write_out_pictures(elements)
    set_notes_apart(elements)
    normalize_raised_text(elements)
    for heading in elements.select(", ".join(HEADINGS)):
        _clear_anchors(heading)


def _clear_anchors(heading: Node) -> None:
    """A section called "Related work" gets the id "related-work", which says nothing about its role in the page."""
    for link in heading.css("a"):
        if link.text().strip() in _PERMALINKS:
            link.decompose(recursive=False)
    around = heading.parent
    for node in (heading, around, around and around.parent):
        if node is not None and node.id and _letters(node.id) == _letters(heading.text()):
            del node.attrs["id"]


def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", text).lower().replace("and", "").removeprefix("section").removeprefix("sec")
